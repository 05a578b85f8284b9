//! Words S3's failures. Its replies repeat keys and tokens, so only their code is shown.

use std::sync::LazyLock;

use object_store::Error::{InvalidPath, NotFound, Precondition};
use regex::Regex;

use super::file::{changed, unreadable};
use crate::error::{Error, ErrorKind, causes};

/// Where the library asks for an instance's role, once it has found no keys.
const ROLE_PATH: &str = "/latest/api/token";

pub(super) fn failure(label: &str, error: &object_store::Error) -> Error {
    static REPLY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?s)status code: (\d{3})(?:.*?<Code>(\w+)</Code>)?")
            .expect("the pattern is valid")
    });
    let cause = causes(error).last().unwrap_or(error).to_string();
    let reply = REPLY.captures(&cause);
    let part = |group| Some(reply.as_ref()?.get(group)?.as_str());
    let answer = itertools::join(part(1).into_iter().chain(part(2)), " ");
    // No fault of the file's, so a listing must not leave it out.
    let unavailable = |cause: String| ErrorKind::Resource.error(unreadable(label, cause).message);
    match (error, part(1), part(2)) {
        _ if error.to_string().contains(ROLE_PATH) => unavailable(
            "the server has no AWS credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
                .to_owned(),
        ),
        (_, _, Some("NoSuchBucket")) => unreadable(label, "its bucket does not exist"),
        (NotFound { .. } | Precondition { .. }, ..) | (_, Some("416"), _) => changed(label),
        (InvalidPath { .. }, ..) => unreadable(
            label,
            "a key beneath it holds //, a . or .. between slashes, or a control character",
        ),
        (_, Some("401" | "403"), _) => unreadable(
            label,
            format!("S3 answered {answer}. Check the server's AWS credentials"),
        ),
        (_, Some(_), _) => unavailable(format!("S3 answered {answer}")),
        (_, None, _) => {
            let before_any_xml = cause.split('<').next().unwrap_or_default();
            unavailable(format!("the request to S3 failed ({before_any_xml})"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_is_named_without_the_rest_of_its_reply() {
        let reply =
            "non-2xx status code: 503 Slow Down: <Error><Code>SlowDown</Code><Key>AKIA</Key>";
        for (cause, words) in [
            (reply, "S3 answered 503 SlowDown"),
            ("status code: 416 Range Not Satisfiable", "it changed"),
            (
                "error response: <Error><Key>AKIA</Key>",
                "the request to S3 failed",
            ),
            (
                "Error performing PUT http://role/latest/api/token",
                "no AWS credentials",
            ),
        ] {
            let (store, source) = ("S3", cause.into());
            let message =
                failure("lake/t", &object_store::Error::Generic { store, source }).message;
            assert!(
                message.contains(words) && !message.contains("AKIA"),
                "{message}"
            );
        }
    }
}
