use std::time::Duration;

use bindery_api::Reason::{InvalidKubeconfig, Unauthorized, Unreachable, UnsafeKubeconfig};
use serde_json::{Value, json};

use super::{CLEAN, EXPIRED, VALID, assert_problem, block, token, with};
use crate::{
    cluster::kubeconfig::{Allowances, Vetted, vet},
    object::Problem,
};

const AMPLE: Duration = Duration::from_mins(1);

fn vet_plugin(fields: &Value) -> Result<Vetted, Problem> {
    let mut exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "sh"});
    exec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let allowances =
        Allowances { exec: vec!["sh".into(), "./not-installed".into()], ..Allowances::default() };
    vet(with("user", &json!({"token": null, "exec": exec})).as_bytes(), None, &allowances)
}

async fn run(fields: Value) -> Result<kube::Config, Problem> {
    vet_plugin(&fields)?.run_exec(AMPLE).await
}

fn script(text: &str) -> Value {
    json!({"args": ["-c", text]})
}

fn issuing(status: &Value) -> Value {
    let credential = json!({"kind": "ExecCredential", "status": status}).to_string();
    json!({"args": ["-c", "printf %s \"$CREDENTIAL\""], "env": [{"name": "CREDENTIAL", "value": credential}]})
}

#[test]
fn only_a_listed_command_may_run_and_only_unattended() {
    let cases = [
        (json!({"command": "/hunter2/sh"}), UnsafeKubeconfig, "--allow-exec"),
        (json!({"command": "sh "}), UnsafeKubeconfig, "--allow-exec"),
        (json!({"command": null}), UnsafeKubeconfig, "--allow-exec"),
        (json!({"apiVersion": "hunter2"}), InvalidKubeconfig, "`apiVersion`"),
        (json!({"interactiveMode": "Always"}), InvalidKubeconfig, "no terminal"),
        (json!({"args": "hunter2"}), InvalidKubeconfig, "`args`"),
        (json!({"env": [{"name": "hunter2"}]}), InvalidKubeconfig, "entry 1"),
    ];
    for (fields, reason, cause) in cases {
        assert_problem(vet_plugin(&fields).err(), reason, cause);
    }
}

#[test]
fn variables_that_select_code_are_refused() {
    let problem = |name: &str| vet_plugin(&json!({"env": [{"name": name, "value": "hunter2"}]})).err();
    let names =
        "PATH Path LD_PRELOAD BASH_ENV ENV HOME PYTHONSTARTUP NODE_OPTIONS AWS_CONFIG_FILE KUBECONFIG A=B";
    for name in names.split(' ') {
        assert_problem(problem(name), UnsafeKubeconfig, "which code runs");
    }
    for name in ["AWS_PROFILE", "AWS_REGION", "AZURE_CLIENT_ID", "CLOUDSDK_CORE_PROJECT"] {
        assert_eq!(problem(name), None, "{name}");
    }
}

#[tokio::test]
async fn written_credentials_need_no_command() {
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "false"});
    let allowances = Allowances { exec: vec!["false".into()], ..Allowances::default() };
    for kubeconfig in [CLEAN.to_owned(), with("user", &json!({"exec": exec}))] {
        let config = vet(kubeconfig.as_bytes(), None, &allowances).unwrap().run_exec(AMPLE).await.unwrap();
        assert_eq!(token(&config), Some("hunter2"));
    }
}

#[tokio::test]
async fn a_command_issues_a_token_or_a_certificate() {
    let config = run(issuing(&json!({"token": "issued\n"}))).await.unwrap();
    assert_eq!(token(&config), Some("issued"));
    assert!(config.auth_info.exec.is_none());

    let status = json!({"clientCertificateData": VALID, "clientKeyData": block("PRIVATE KEY")});
    let auth = run(issuing(&status)).await.unwrap().auth_info;
    assert!(auth.token.is_none() && auth.client_certificate_data.is_some() && auth.client_key_data.is_some());
}

#[tokio::test]
async fn a_command_is_told_about_the_cluster_only_on_request() {
    let text = r#"case $KUBERNETES_EXEC_INFO in *hunter2.example*) t=told;; *ExecCredential*) t=untold;; esac
                  printf '{"status": {"token": "%s"}}' "$t""#;
    for (provide, expected) in [(true, "told"), (false, "untold")] {
        let config = run(json!({"args": ["-c", text], "provideClusterInfo": provide})).await.unwrap();
        assert_eq!(token(&config), Some(expected));
    }
}

#[tokio::test]
async fn a_failing_command_is_reported_without_its_output() {
    let expired = json!({"clientCertificateData": EXPIRED, "clientKeyData": block("PRIVATE KEY")});
    let cases = [
        (json!({"command": "./not-installed"}), InvalidKubeconfig, "cannot be run"),
        (script("echo hunter2; echo hunter2 >&2; exit 3"), Unauthorized, "exit status: 3"),
        (script("echo hunter2"), Unauthorized, "no ExecCredential"),
        (script("exec yes hunter2"), Unauthorized, "more than 1 MiB"),
        (issuing(&json!({})), Unauthorized, "no ExecCredential"),
        (issuing(&json!({"token": "hunter2\nhunter2"})), Unauthorized, "line break"),
        (issuing(&expired), Unauthorized, "expired on 2021"),
    ];
    for (fields, reason, cause) in cases {
        assert_problem(run(fields).await.err(), reason, cause);
    }
}

#[tokio::test(start_paused = true)]
async fn a_command_that_hangs_meets_the_deadline() {
    assert_problem(run(script("exec sleep 600")).await.err(), Unreachable, "within 1m");
}
