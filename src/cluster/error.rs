use std::time::Duration;

use bindery_api::Reason;
use kube::core::Status;

use crate::{
    decide::Refusal,
    object::{Problem, tidy},
};

pub type Reply<T> = Result<T, Error>;

/// A request that failed. Its text never holds a credential or a Secret's value.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", self.problem().message)]
pub struct Error {
    /// Such as "get secrets a/b".
    pub(super) attempt: String,
    pub(super) cause: Cause,
    /// Servers echo bad values, so what they say about a confidential object is withheld.
    pub(super) confidential: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Cause {
    /// The API server's own answer.
    Status(Box<Status>),
    /// An HTTP error that is not a Status: a gateway's, or that of a path which is not served.
    Foreign(u16),
    /// The server has ignored the credentials. No right would mend that.
    Anonymous,
    Transport(String),
    Timeout(Duration),
    TooLarge,
    Unreadable,
}

impl Cause {
    pub(super) fn from_reply(code: u16, body: &[u8]) -> Self {
        // Every field of a Status has a default, so any JSON object parses as one.
        match serde_json::from_slice::<Status>(body) {
            Ok(status) if code == 403 && status.message.contains(r#"User "system:anonymous" cannot"#) => {
                Self::Anonymous
            }
            Ok(status) if status.code == code => Self::Status(Box::new(status)),
            _ => Self::Foreign(code),
        }
    }

    pub(super) fn from_transport(error: &(dyn std::error::Error + 'static)) -> Self {
        Self::Transport(root_cause(error))
    }
}

/// The innermost error is the one that says what happened.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

impl Error {
    pub fn code(&self) -> Option<u16> {
        match &self.cause {
            Cause::Status(status) => Some(status.code),
            Cause::Foreign(code) => Some(*code),
            Cause::Anonymous => Some(401),
            _ => None,
        }
    }

    pub(super) fn status(&self) -> Option<&Status> {
        if let Cause::Status(status) = &self.cause { Some(status) } else { None }
    }

    /// Whether the API server itself says that the object of this name does not exist.
    pub fn says_absent(&self, name: &str) -> bool {
        self.status().is_some_and(|status| {
            status.reason == "NotFound" && status.details.as_ref().is_some_and(|details| details.name == name)
        })
    }

    /// Whether the object is not in the state that a write was conditional on.
    pub fn is_conflict(&self) -> bool {
        self.status().is_some_and(|status| status.code == 409) && !self.is_denial()
    }

    pub fn is_invalid(&self) -> bool {
        self.status().is_some_and(|status| status.code == 422)
    }

    fn says(&self, phrases: &[&str]) -> bool {
        self.status().is_some_and(|status| phrases.iter().any(|phrase| status.message.contains(phrase)))
    }

    /// A webhook or a policy chooses its own code and words, and has seen the object.
    fn is_denial(&self) -> bool {
        self.says(&[" denied the request", " denied request"])
    }

    /// What sort of refusal of a write it is.
    pub fn refusal(&self) -> Refusal {
        let of_stored = self.says(&["not declared in schema", "typed live object"])
            && !self.says(&["typed patch object"]);
        match self.code() {
            _ if self.is_denial() => Refusal::Denied { invalid: self.is_invalid() },
            _ if self.is_invalid() => Refusal::Invalid,
            Some(500) if of_stored => Refusal::Unconvertible,
            _ => Refusal::Other,
        }
    }

    /// The fields that the server faults, such as `spec.ports[1].name`.
    pub fn faults(&self) -> Vec<String> {
        let details = self.status().and_then(|status| status.details.as_ref());
        details.iter().flat_map(|details| &details.causes).map(|cause| cause.field.clone()).collect()
    }

    /// Whether a new object is refused for an address or a port that another one has.
    pub fn is_already_allocated(&self) -> bool {
        self.says(&["already allocated"])
    }

    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(403)
    }

    pub(super) fn is_expired(&self) -> bool {
        self.status().is_some_and(|status| status.code == 410 || has_cause(status, "ResourceVersionTooLarge"))
    }

    /// Whether a watch cannot go on from its cursor: that has expired, or the next event cannot be read.
    pub fn spoils_cursor(&self) -> bool {
        self.is_expired() || matches!(self.cause, Cause::Unreadable | Cause::TooLarge)
    }

    pub fn confidential(mut self, confidential: bool) -> Self {
        self.confidential |= confidential;
        self
    }

    pub fn problem(&self) -> Problem {
        let (reason, detail) = match &self.cause {
            Cause::Status(status) if status.code != 401 || self.is_denial() => self.explain(status),
            Cause::Status(_) | Cause::Foreign(401) => {
                (Reason::Unauthorized, "the server does not accept the credentials; renew them".into())
            }
            Cause::Anonymous => {
                let advice = "use credentials of a kind that it accepts, and check that no proxy drops them";
                (Reason::Unauthorized, format!("the server takes us for system:anonymous; {advice}"))
            }
            Cause::Foreign(403) => (Reason::Forbidden, "something before the API server answers 403".into()),
            Cause::Foreign(code) => {
                (Reason::Unreachable, format!("HTTP {code}, without a Kubernetes Status"))
            }
            Cause::Transport(text) if text.contains("invalid peer certificate") => {
                // rustls puts the present time into its words on an expired one, and a status must not vary.
                let fault = text.split(": verification time").next().unwrap_or(text);
                let advice = "check certificate-authority-data and tls-server-name";
                (Reason::Unreachable, format!("{}; {advice}", tidy(fault, 300)))
            }
            Cause::Transport(text) => (Reason::Unreachable, tidy(text, 300)),
            Cause::Timeout(limit) => {
                (Reason::Unreachable, format!("no answer within {}", humantime::format_duration(*limit)))
            }
            Cause::TooLarge => (Reason::Unreachable, "the reply is too large".into()),
            Cause::Unreadable => (Reason::Unreachable, "the reply is not what an API server sends".into()),
        };
        let invalid = self.is_denial()
            || self.status().is_some_and(|status| matches!(status.code, 400 | 413 | 422))
            || self.says(&["typed patch object", "violates PodSecurity"]);
        Problem { invalid, ..Problem::new(reason, format!("cannot {}: {detail}", self.attempt)) }
    }

    fn explain(&self, status: &Status) -> (Reason, String) {
        let only_reads = ["get ", "list ", "watch "].iter().any(|verb| self.attempt.starts_with(verb));
        let reason = match status.code {
            _ if self.is_denial() => Reason::Rejected,
            403 if has_cause(status, "NamespaceTerminating") => Reason::Progressing,
            403 if only_reads || self.says(&["\" cannot ", "RBAC"]) => Reason::Forbidden,
            409 => Reason::Progressing,
            400 | 403 | 405 | 413 | 415 | 422 => Reason::Rejected,
            404 if status.details.as_ref().is_some_and(|about| !about.name.is_empty()) => Reason::Rejected,
            // These are about the server, and not about this object.
            404 | 429 | 502..=504 => Reason::Unreachable,
            _ if only_reads || self.says(&["etcdserver: leader", "etcdserver: request timed out"]) => {
                Reason::Unreachable
            }
            _ => Reason::Rejected,
        };
        let is_plain = matches!(reason, Reason::Forbidden | Reason::Progressing) || only_reads;
        let said = if self.confidential && !is_plain {
            let mut fields = self.faults();
            fields.retain(|field| !field.is_empty());
            let place = if fields.is_empty() { String::new() } else { format!(" at {}", fields.join(", ")) };
            let hint = match () {
                () if self.says(&["immutable", "updates to"]) => ", which is immutable",
                () if self.says(&["not declared in schema", "unknown field"]) => ", for an unknown field",
                () => "",
            };
            let code = status.code;
            format!("HTTP {code}{place}{hint}; the server's words are withheld, as they may quote a secret")
        } else if status.message.is_empty() {
            format!("HTTP {}", status.code)
        } else if let Some((tail, _)) =
            status.message.char_indices().nth_back(200).filter(|(tail, _)| *tail > 290)
        {
            // A server may quote a whole pod template before it says what is wrong with that.
            format!("{} {}", tidy(&status.message, 290), &status.message[tail..])
        } else {
            status.message.clone()
        };
        let said = tidy(&said, 500);
        let advice = match reason {
            Reason::Forbidden if self.says(&["attempting to grant"]) => {
                "; grant those rights, or the verbs escalate and bind on roles"
            }
            Reason::Forbidden => "; grant that right",
            _ => "",
        };
        (reason, said + advice)
    }
}

fn has_cause(status: &Status, reason: &str) -> bool {
    status.details.iter().flat_map(|details| &details.causes).any(|cause| cause.reason == reason)
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        error.problem()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(code: u16, body: &str) -> Error {
        Error {
            attempt: "apply widgets a/b".into(),
            cause: Cause::from_reply(code, body.as_bytes()),
            confidential: false,
        }
    }

    #[test]
    fn only_a_status_that_names_the_object_says_that_it_is_absent() {
        for (body, absent) in [
            (r#"{"code":404,"reason":"NotFound","details":{"name":"b"}}"#, true),
            (r#"{"code":404,"reason":"NotFound","details":{"name":"other"}}"#, false),
            (r#"{"code":404,"reason":"NotFound","details":{}}"#, false),
            (r#"{"error":{"code":404,"status":"NOT_FOUND"}}"#, false),
            ("404 page not found", false),
        ] {
            assert_eq!(error(404, body).says_absent("b"), absent, "{body}");
        }
    }

    #[test]
    fn a_refused_server_certificate_gets_advice_and_no_time_of_day() {
        let cause =
            Cause::Transport("invalid peer certificate: certificate expired: verification time 17".into());
        assert_eq!(
            Error { cause, ..error(0, "") }.problem().message,
            "cannot apply widgets a/b: invalid peer certificate: certificate expired; check certificate-authority-data and tls-server-name"
        );
    }

    #[test]
    fn what_admission_says_of_a_secret_is_withheld_however_it_is_put() {
        for (code, message) in [
            (403, r#"admission webhook \"w\" denied the request: \"hunter2\" cannot be so short"#),
            (403, "ValidatingAdmissionPolicy 'p' with binding 'b' denied request: hunter2 breaks RBAC"),
            (409, r#"admission webhook \"w\" denied the request: hunter2 is in use"#),
        ] {
            let body = format!(r#"{{"code":{code},"message":"{message}"}}"#);
            assert!(error(code, &body).problem().message.contains("hunter2"));
            let problem = error(code, &body).confidential(true).problem();
            assert!(!problem.message.contains("hunter2") && problem.reason != Reason::Forbidden, "{problem}");
        }
    }

    #[test]
    fn each_answer_has_one_reason() {
        for (code, message, reason) in [
            (401, "Unauthorized", Reason::Unauthorized),
            (403, r#"User \"u\" cannot create resource"#, Reason::Forbidden),
            (403, "exceeded quota", Reason::Rejected),
            (422, "spec.size: Invalid value", Reason::Rejected),
            (429, "slow down", Reason::Unreachable),
            (500, "failed to create typed patch object", Reason::Rejected),
            (500, "etcdserver: request is too large", Reason::Rejected),
            (500, r#"failed calling webhook \"w\": connection refused"#, Reason::Rejected),
            (401, r#"admission webhook \"w\" denied the request: no"#, Reason::Rejected),
            (409, r#"admission webhook \"w\" denied the request: no"#, Reason::Rejected),
            (503, r#"admission webhook \"w\" denied the request: no"#, Reason::Rejected),
            (500, "etcdserver: leader changed", Reason::Unreachable),
            (503, "the server is shutting down", Reason::Unreachable),
        ] {
            let body = format!(r#"{{"code":{code},"message":"{message}"}}"#);
            assert_eq!(error(code, &body).problem().reason, reason, "{body}");
        }
    }
}
