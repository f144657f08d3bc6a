//! What a request is labelled with, so that its reply can be written without remembering the request.

use super::wire::MethodId;
use crate::model::Label;

const NOWAIT: u32 = 1 << 31;

#[derive(Clone, Copy, Debug)]
pub struct Asked {
    pub method: MethodId,
    /// The client wants no reply.
    pub nowait: bool,
}

impl From<Asked> for Label {
    #[inline]
    fn from(Asked { method: MethodId(class, number), nowait }: Asked) -> Self {
        Self(u32::from(class) << 16 | u32::from(number) | if nowait { NOWAIT } else { 0 })
    }
}

impl From<Label> for Asked {
    fn from(Label(bits): Label) -> Self {
        Self { method: MethodId(((bits & !NOWAIT) >> 16) as u16, bits as u16), nowait: bits & NOWAIT != 0 }
    }
}
