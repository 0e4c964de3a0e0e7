//! What holds for the command line as a whole.

use std::{io, os::unix::fs::symlink};

use serde_json::Value;

use crate::harness::{World, assert_mentions, bindery, command, run};

#[test]
fn kubectl_runs_it_as_a_plugin() {
    let dir = tempfile::tempdir().unwrap();
    symlink(env!("CARGO_BIN_EXE_bindery"), dir.path().join("kubectl-bindery")).unwrap();
    let mut kubectl = command("kubectl");
    let path = kubectl.get_envs().find(|(name, _)| *name == "PATH").and_then(|(_, value)| value).unwrap();
    let path = format!("{}:{}", dir.path().display(), path.display());
    kubectl.env("PATH", path).env("KUBERC", "off").args(["bindery", "status", "--help"]);
    assert_mentions(&run(&mut kubectl, "").ok(), &["Usage: kubectl bindery status", "--context"]);
}

#[test]
fn completion_knows_the_commands_and_a_closed_pipe_is_no_error() {
    for shell in ["bash", "zsh", "fish"] {
        assert_mentions(
            &run(bindery().args(["completion", shell]), "").ok(),
            &["unbind", "provider-context"],
        );
    }
    for arguments in [&["completion", "bash"][..], &["install", "--export"], &["--help"]] {
        let (reader, writer) = io::pipe().unwrap();
        drop(reader);
        let status = bindery().args(arguments).stdout(writer.try_clone().unwrap()).stderr(writer).status();
        assert_eq!(status.unwrap().code(), Some(0), "{arguments:?}");
    }
}

#[test]
fn wrong_input_gets_its_exit_code_and_a_way_forward() {
    let w = World::idle();
    for (arguments, code, advice) in [
        (&["bind", "db", "-r", "a.b.c"][..], 2, "--provider-kubeconfig"),
        (&["export", "db", "-r", "a.b.c", "--duration", "1m"], 2, "10m"),
        (&["export", "db", "-r", "a.b.c", "--to-provider", "pods/a"], 2, "secrets/NAME"),
        (&["trace", "orders"], 2, "TYPE/NAME"),
        (&["diff", "absent"], 2, "status -A"),
        (&["status", "absent"], 1, "status -A"),
        (&["reconcile", "absent"], 1, "status -A"),
        (&["suspend", "absent"], 1, "status -A"),
        (&["unbind", "absent", "--yes"], 1, "status -A"),
        (&["trace", "absent/a"], 1, "kubectl get crd"),
        (&["status", "--context", "absent"], 1, "--context"),
    ] {
        let output = w.cli(&w.consumer, arguments);
        assert_eq!((output.code, output.stdout.as_str()), (code, ""), "{arguments:?}: {}", output.stderr);
        assert_mentions(&output.stderr, &[advice]);
    }
}

#[test]
fn the_controller_takes_no_ambient_kubeconfig_and_logs_json_on_request() {
    let w = World::idle();
    let mut ambient = bindery();
    ambient.env("KUBECONFIG", w.consumer.kubeconfig_path());
    ambient.args(["controller", "--listen", "127.0.0.1:0", "--shard-selector", &format!("test={}", w.id)]);
    assert_mentions(&run(&mut ambient, "").failed(), &["--kubeconfig"]);

    let controller = w.start(&["--log-format", "json"]);
    assert!(controller.terminate().success());
    let lines: Vec<Value> =
        controller.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["level"] == "INFO" && line["message"].is_string()), "{lines:?}");
}
