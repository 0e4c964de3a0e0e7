use bindery_api::Reason;

pub type Result<T, E = Problem> = std::result::Result<T, E>;

/// An Event's note holds 1 kB.
const LONGEST: usize = 900;

/// What is wrong, in words that are fit for a status, an Event or a log.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{reason}: {message}")]
#[non_exhaustive]
pub struct Problem {
    /// The kind of trouble.
    pub reason: Reason,
    /// The cause, and what to do about it.
    pub message: String,
    /// A server's validation or admission has judged the object itself, and would again.
    pub(crate) invalid: bool,
    /// The object was applied as it is written. What has failed is only the undoing of somebody's change to it.
    pub(crate) of_repair: bool,
}

impl Problem {
    pub(crate) fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: tidy(&message.into(), LONGEST), invalid: false, of_repair: false }
    }

    /// Whether the cluster could not be asked at all, which says nothing about any object.
    pub(crate) fn is_outage(&self) -> bool {
        matches!(self.reason, Reason::Unreachable | Reason::Unauthorized)
    }

    /// Whether trying again soon may be all that it takes.
    pub(crate) fn may_pass(&self) -> bool {
        self.is_outage() || self.reason == Reason::Progressing
    }

    /// The same problem, with what it is about in front.
    pub(crate) fn about(self, subject: impl std::fmt::Display) -> Self {
        Self { message: tidy(&format!("{subject}: {}", self.message), LONGEST), ..self }
    }

    /// The same problem, with advice behind.
    pub(crate) fn advising(self, advice: &str) -> Self {
        Self { message: tidy(&format!("{}; {advice}", self.message), LONGEST), ..self }
    }
}

/// A [`Problem`] from the name of its reason and a format string.
macro_rules! problem {
    ($reason:ident, $($message:tt)+) => {
        $crate::object::Problem::new(bindery_api::Reason::$reason, format!($($message)+))
    };
}
pub(crate) use problem;

/// Untrusted text on one line of about `limit` bytes at most.
pub fn tidy(text: &str, limit: usize) -> String {
    let kept = &text[..text.floor_char_boundary(limit)];
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut line = kept.replace(|c: char| c.is_control() || reorders(c), " ");
    if kept.len() < text.len() {
        line.push_str("...");
    }
    line
}

#[cfg(test)]
mod tests {
    use super::tidy;

    #[test]
    fn untrusted_text_is_cut_and_loses_control_characters() {
        for (text, tidied) in [("a\nb\x1b[2J", "a b [2J"), ("ééééé", "éééé..."), ("a\u{202e}b", "a b")]
        {
            assert_eq!(tidy(text, 9), tidied);
        }
    }
}
