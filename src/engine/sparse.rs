//! State that most queues never need, and that should cost them a word at most.

use std::ops::{Deref, DerefMut};

/// Has one value that all who need no other can share.
pub trait Empty: Default + 'static {
    const EMPTY: &Self;
}

/// A `T` that is allocated when it is first changed.
#[derive(Default)]
pub struct Sparse<T>(Option<Box<T>>);

impl<T> Sparse<T> {
    pub const NONE: Self = Self(None);
}

impl<T: Empty> Deref for Sparse<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.0.as_deref().unwrap_or(T::EMPTY)
    }
}

impl<T: Empty> DerefMut for Sparse<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        self.0.get_or_insert_default()
    }
}
