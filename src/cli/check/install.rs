//! The CRDs, the controller and its rights.

use anyhow::Result;
use bindery_api::{Binding, FleetMembership, FleetSync};
use k8s_openapi::api::{apps::v1::Deployment, core::v1::ServiceAccount};

use super::{Outcome, Report, access::Subject};
use crate::{
    cli::{installation, lease, program, rights},
    cluster::{Session, discovery},
    object::{Kind, Place},
};

/// What could be learnt about the controller.
#[derive(Default)]
pub struct Controller {
    pub account: Option<Place>,
    /// Its `--default-service-account`.
    pub default_account: Option<String>,
}

/// Returns whether Bindings are served.
pub async fn check_crds(session: &Session, report: &mut Report) -> Result<bool> {
    let binding = Kind::of::<Binding>();
    let served = discovery::kinds(session, &binding.group, &binding.version).await?;
    let is_served = |kind: &Kind| served.iter().any(|served| served.kind == *kind);
    let wanted = [binding.clone(), Kind::of::<FleetSync>(), Kind::of::<FleetMembership>()];
    let missing: Vec<_> = wanted.iter().filter(|kind| !is_served(kind)).map(Kind::resource).collect();
    if missing.is_empty() {
        report.add(Outcome::Passed, "the CRDs are served")?;
    } else {
        report.add(
            Outcome::Failed,
            format!("not served: {}; run `{} install`", missing.join(", "), program()),
        )?;
    }
    Ok(is_served(&binding))
}

pub async fn check_controller(session: &Session, namespace: &str, report: &mut Report) -> Result<Controller> {
    let deployments = match installation::deployments(session, namespace).await {
        Ok(deployments) => deployments,
        Err(error) => {
            report.add(Outcome::Warning, format!("the controller is not checked: {error}"))?;
            return Ok(Controller::default());
        }
    };
    check_running(session, namespace, &deployments, report).await?;

    let pod = deployments.first().and_then(|deployment| deployment.spec.as_ref()?.template.spec.as_ref());
    let arguments: Vec<&str> = pod
        .iter()
        .flat_map(|pod| &pod.containers)
        .flat_map(|one| one.args.iter().flatten())
        .map(String::as_str)
        .collect();
    let name = pod.map_or(installation::NAME, |pod| pod.service_account_name.as_deref().unwrap_or("default"));
    let account = Place::new(namespace, name);
    let absent = matches!(session.get_meta(&Kind::of::<ServiceAccount>(), &account).await, Ok(None));
    let account = match (absent, pod) {
        (true, None) => None,
        (true, Some(_)) => {
            report.add(
                Outcome::Failed,
                format!("ServiceAccount {account} is missing; run `{} install`", program()),
            )?;
            None
        }
        (false, _) => {
            let elects_in = arguments.contains(&"--leader-elect").then_some(namespace);
            Subject::account(session, &account).check(rights::of_controller(elects_in), report).await?;
            Some(account)
        }
    };
    Ok(Controller {
        account,
        default_account: flag(&arguments, "--default-service-account").map(str::to_owned),
    })
}

async fn check_running(
    session: &Session,
    namespace: &str,
    deployments: &[Deployment],
    report: &mut Report,
) -> Result<()> {
    for deployment in deployments {
        let name = deployment.metadata.name.as_deref().unwrap_or_default();
        if installation::is_available(deployment) {
            report.add(Outcome::Passed, format!("Deployment {namespace}/{name} is available"))?;
        } else {
            let advice = format!("`kubectl describe pods -n {namespace}` says why");
            report
                .add(Outcome::Failed, format!("Deployment {namespace}/{name} is not available; {advice}"))?;
        }
    }
    let mut leases = installation::leases(session, namespace).await.unwrap_or_default();
    leases.retain(lease::is_live);
    for holder in leases.iter().filter_map(lease::holder) {
        report.add(Outcome::Passed, format!("the controller {holder} is leading"))?;
    }
    if deployments.is_empty() && leases.is_empty() {
        let advice = format!(
            "unless it runs outside the cluster, pass --controller-namespace or run `{} install`",
            program()
        );
        report
            .add(Outcome::Warning, format!("no controller was found in namespace {namespace}; {advice}"))?;
    }
    Ok(())
}

/// The value of a flag, in either spelling.
fn flag<'a>(arguments: &[&'a str], name: &str) -> Option<&'a str> {
    let mut words = arguments.iter().copied().flat_map(|argument| argument.splitn(2, '='));
    words.find(|word| *word == name)?;
    words.next()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_flag_is_read_in_either_spelling() {
        for (line, value) in
            [("run --a=x --b", Some("x")), ("--b --a x", Some("x")), ("--aa=x", None), ("--a", None)]
        {
            assert_eq!(super::flag(&line.split(' ').collect::<Vec<_>>(), "--a"), value, "{line}");
        }
    }
}
