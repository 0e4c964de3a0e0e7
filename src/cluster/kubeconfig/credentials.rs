//! Who a kubeconfig says it is. kube panics on a token that cannot be a header, so all are checked here.

use std::collections::HashMap;

use http::HeaderValue;
use kube::config::AuthInfo;

use super::{
    certificates,
    file::{Section, strings},
    invalid,
};
use crate::object::Result;

/// Each group and extra value is a header of its own, and a header map panics when it is full.
const MAX_IMPERSONATION_HEADERS: usize = 1024;

/// Copies the token, client certificate and impersonation. Returns whether one of the first two is there.
pub fn copy(user: Section<'_>, auth: &mut AuthInfo) -> Result<bool> {
    let chain = certificates::data(user, "client-certificate-data")?;
    let key = certificates::data(user, "client-key-data")?;
    copy_impersonation(user, auth)?;
    set(auth, user.text("token")?.unwrap_or_default(), chain.as_deref(), key.as_deref())
}

/// Sets a token, unless it is blank, and a certificate and key in PEM. Returns whether there was either.
pub fn set(auth: &mut AuthInfo, token: &str, chain: Option<&[u8]>, key: Option<&[u8]>) -> Result<bool> {
    match token.trim() {
        "" => {}
        "REDACTED" => return Err(certificates::redacted("token")),
        token => {
            check_header("token", token)?;
            auth.token = Some(token.to_owned().into());
        }
    }
    match (chain, key) {
        (Some(chain), Some(key)) => certificates::set_identity(auth, chain, key)?,
        (Some(_), None) => return Err(invalid("the client certificate has no key; add `client-key-data`")),
        (None, Some(_)) => {
            return Err(invalid("the client key has no certificate; add `client-certificate-data`"));
        }
        (None, None) => {}
    }
    Ok(auth.token.is_some() || chain.is_some())
}

fn copy_impersonation(user: Section<'_>, auth: &mut AuthInfo) -> Result<()> {
    let (name, uid, groups) = (user.text("as")?, user.text("as-uid")?, user.texts("as-groups")?);
    let extra = extra(user)?;
    let mut headers = Vec::from_iter(uid.map(|uid| ("as-uid", uid)));
    headers.extend(groups.iter().map(|group| ("as-groups", group.as_str())));
    headers.extend(extra.values().flatten().map(|value| ("as-user-extra", value.as_str())));
    let Some(name) = name else {
        return match headers.first() {
            Some((field, _)) => Err(invalid(format!("`{field}` needs a user to impersonate; add `as`"))),
            None => Ok(()),
        };
    };
    if headers.len() > MAX_IMPERSONATION_HEADERS {
        return Err(invalid(format!(
            "`as-groups` and `as-user-extra` hold more than {MAX_IMPERSONATION_HEADERS} values; use fewer"
        )));
    }
    check_header("as", name)?;
    for (field, value) in headers {
        check_header(field, value)?;
    }
    auth.impersonate = Some(name.to_owned());
    auth.impersonate_uid = uid.map(str::to_owned);
    auth.impersonate_groups = (!groups.is_empty()).then_some(groups);
    auth.impersonate_user_extra = (!extra.is_empty()).then_some(extra);
    Ok(())
}

fn extra(user: Section<'_>) -> Result<HashMap<String, Vec<String>>> {
    let Some(Section(extra)) = user.section("as-user-extra")? else { return Ok(HashMap::new()) };
    let lists: Option<HashMap<_, _>> =
        extra.iter().map(|(key, values)| Some((key.clone(), strings(values)?))).collect();
    lists.ok_or_else(|| invalid("each value of `as-user-extra` must be a list of strings"))
}

fn check_header(field: &str, value: &str) -> Result<()> {
    HeaderValue::from_str(value).map(drop).map_err(|_| {
        invalid(format!("`{field}` holds a line break or a control character; write it on one line"))
    })
}
