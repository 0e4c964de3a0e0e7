//! The CRDs, the controller and its rights.

use anyhow::Result;
use bindery_api::{Binding, FleetMembership, FleetSync};
use k8s_openapi::api::{apps::v1::Deployment, core::v1::ServiceAccount};

use super::{Report, access::Subject};
use crate::{
    cli::{installation, program, rights},
    cluster::{Session, discovery},
    controller::{holder, is_live},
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
        report.pass("the CRDs are served")?;
    } else {
        report.fail(format!("not served: {}; run `{} install`", missing.join(", "), program()))?;
    }
    Ok(is_served(&binding))
}

pub async fn check_controller(session: &Session, namespace: &str, report: &mut Report) -> Result<Controller> {
    let deployments = match installation::deployments(session, namespace).await {
        Ok(deployments) => deployments,
        Err(error) => {
            report.warn(format!("the controller is not checked: {error}"))?;
            return Ok(Controller::default());
        }
    };
    check_running(session, namespace, &deployments, report).await?;

    let pod = deployments.first().and_then(|deployment| deployment.spec.as_ref()?.template.spec.as_ref());
    let containers = pod.iter().flat_map(|pod| &pod.containers);
    let arguments: Vec<_> =
        containers.flat_map(|one| one.args.iter().flatten()).map(String::as_str).collect();
    let name = pod.map_or(installation::NAME, |pod| pod.service_account_name.as_deref().unwrap_or("default"));
    let account = Place::new(namespace, name);
    let absent = matches!(session.get_meta(&Kind::of::<ServiceAccount>(), &account).await, Ok(None));
    if !absent {
        let elects_in = arguments.contains(&"--leader-elect").then_some(namespace);
        let mut rules = rights::of_controller(elects_in);
        rules.extend(
            flag(&arguments, "--webhook-listen").map(|_| rights::of_webhook(namespace)).unwrap_or_default(),
        );
        Subject::account(session, &account).check(rules, report).await?;
    } else if pod.is_some() {
        report.fail(format!("ServiceAccount {account} is missing; run `{} install`", program()))?;
    }
    let default_account = flag(&arguments, "--default-service-account").map(str::to_owned);
    Ok(Controller { account: (!absent).then_some(account), default_account })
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
            report.pass(format!("Deployment {namespace}/{name} is available"))?;
        } else {
            let advice = format!("`kubectl describe pods -n {namespace}` says why");
            report.fail(format!("Deployment {namespace}/{name} is not available; {advice}"))?;
        }
    }
    let mut leases = installation::leases(session, namespace).await.unwrap_or_default();
    leases.retain(is_live);
    for holder in leases.iter().filter_map(holder) {
        report.pass(format!("the controller {holder} is leading"))?;
    }
    if deployments.is_empty() && leases.is_empty() {
        let advice = format!(
            "unless it runs outside the cluster, pass --controller-namespace or run `{} install`",
            program()
        );
        report.warn(format!("no controller was found in namespace {namespace}; {advice}"))?;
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
