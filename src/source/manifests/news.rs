//! Whether a write to a Flux source has changed what links have read.

use crate::link::Newest;

/// What links have found in the sources since they were last told of a change. `None` stands for a failed reading.
#[derive(Default, PartialEq)]
pub enum Read {
    #[default]
    Nothing,
    Only(Newest),
    Mixed,
}

impl Read {
    pub fn note(&mut self, found: Option<Newest>) {
        let found = found.map_or(Self::Mixed, Self::Only);
        *self = if *self == Self::Nothing || *self == found { found } else { Self::Mixed };
    }

    /// If so, all links must be told. One that has come across the change by itself has not told the others.
    pub fn is_news(&mut self, now: Option<Newest>) -> bool {
        let before = std::mem::replace(self, now.map_or(Self::Mixed, Self::Only));
        before != *self || before == Self::Mixed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_news_unless_every_reading_has_found_just_this() {
        let state = |digest: char| {
            (digest != '!').then(|| Newest { sources_digest: Some(digest.into()), ..Newest::default() })
        };
        for (readings, now, expected) in [
            ("", 'a', true),
            ("aa", 'a', false),
            ("a", 'b', true),
            ("ab", 'b', true),
            ("aba", 'a', true),
            ("a!", 'a', true),
            ("!", '!', true),
        ] {
            let mut read = Read::default();
            readings.chars().for_each(|digest| read.note(state(digest)));
            assert_eq!(read.is_news(state(now)), expected, "{readings}, then {now}");
            assert_eq!(read.is_news(state(now)), now == '!', "{readings}, then {now} twice");
        }
    }
}
