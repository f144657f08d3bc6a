//! Enums that users name by a word.

/// Gives each variant the word that users have for it.
macro_rules! words {
    ($type:ident { $($variant:ident: $word:literal),* $(,)? }) => {
        impl $type {
            #[allow(dead_code, reason = "not every kind is listed")]
            pub const ALL: [Self; Self::WORDS.len()] = [$(Self::$variant),*];
            pub const WORDS: &[&str] = &[$($word),*];

            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $word,)* }
            }

            pub fn from_word(word: &str) -> Option<Self> {
                match word { $($word => Some(Self::$variant),)* _ => None }
            }
        }
    };
}

pub(super) use words;
