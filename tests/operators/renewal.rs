//! Tokens renew themselves. No server issues one for less than ten minutes, so these tests sign older ones with its key.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use k8s_openapi::jiff::Timestamp;
use ring::{
    rand::SystemRandom,
    signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair},
};
use serde_json::{Value, json};

use crate::harness::{
    Action, BINDING, Cluster, Object, SECRET, World, assert_mentions, command, create, documents, eventually,
    run,
};

const HOUR: i64 = 3600;

/// The same token, as if it had been issued `age` seconds ago and had `left` seconds to go.
fn aged(provider: &Cluster, token: &str, age: i64, left: i64) -> String {
    let parts: Vec<_> = token.split('.').collect();
    let mut claims: Value =
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(parts[1]).unwrap()).unwrap();
    let now = Timestamp::now().as_second();
    (claims["iat"], claims["nbf"], claims["exp"]) = (json!(now - age), json!(now - age), json!(now + left));
    let signed = format!("{}.{}", parts[0], BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()));
    let file = provider.servers.dir.join(&provider.name).join("sa.key");
    let key =
        pem::parse(run(command("openssl").args(["pkcs8", "-topk8", "-nocrypt", "-in"]).arg(file), "").ok())
            .unwrap();
    let key =
        EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, key.contents(), &SystemRandom::new())
            .unwrap();
    format!(
        "{signed}.{}",
        BASE64_URL_SAFE_NO_PAD.encode(key.sign(&SystemRandom::new(), signed.as_bytes()).unwrap())
    )
}

/// The Secret and the Binding of an export, with a token of this age.
fn export(w: &World, flags: &[&str], server: &str, age: i64, left: i64) -> Vec<Value> {
    let mut bundle =
        documents(&w.cli(&w.east, &[&["export", "db", "-r", &w.widgets, "--no-roles"], flags].concat()).ok());
    let text = BASE64_STANDARD.decode(bundle[0]["data"]["kubeconfig"].as_str().unwrap()).unwrap();
    let token = serde_yaml::from_slice::<Value>(&text).unwrap()["users"][0]["user"]["token"].clone();
    let mut kubeconfig = w.east.kubeconfig().with_token(&aged(&w.east, token.as_str().unwrap(), age, left));
    if !server.is_empty() {
        kubeconfig = kubeconfig.with_server(server);
    }
    bundle[0]["data"]["kubeconfig"] = BASE64_STANDARD.encode(kubeconfig.to_string()).into();
    for object in &mut bundle {
        object["metadata"]["namespace"] = json!(w.ns);
        object["metadata"]["labels"]["test"] = json!(w.id);
    }
    bundle
}

fn successors(w: &World) -> Vec<Object> {
    let all =
        w.consumer.list(SECRET, &w.ns).into_iter().filter(|secret| secret["type"] == "bindery.dev/token");
    all.map(|secret| w.secret(&w.consumer, secret["metadata"]["name"].as_str().unwrap())).collect()
}

/// Waits until status says that the credentials last about this much longer.
#[track_caller]
fn wait_left(binding: &Object, left: i64) {
    binding.wait(&format!("{left} s to go"), |seen| {
        let until = seen["status"]["providers"][0]["credentialsExpire"]
            .as_str()
            .map(|it| it.parse::<Timestamp>().unwrap());
        until.is_some_and(|until| (until.as_second() - Timestamp::now().as_second() - left).abs() < 300)
    });
}

#[test]
fn a_token_is_renewed_at_half_its_life_through_a_restart_an_outage_and_the_old_secret_applied_again() {
    let w = World::with_east(&Cluster::with_flags("--service-account-max-token-expiration=1h"));
    w.start(&[]);
    w.offer(&w.east);
    let proxy = w.proxy(&w.east);
    let bundle = export(&w, &[], &proxy.url(), 13 * HOUR, 11 * HOUR);
    w.consumer.apply_all(bundle.clone());
    let binding = w.consumer.object(BINDING, &w.ns, "db");
    binding.wait_ready();
    wait_left(&binding, HOUR);
    let successor = successors(&w).remove(0);
    assert_eq!(successor.field("/metadata/ownerReferences/0/uid"), w.secret(&w.consumer, "db").uid());
    assert!(w.controller().metric("bindery_credentials_expiry_timestamp_seconds", &[]) > 0.0);
    assert_mentions(
        &w.cli(&w.consumer, &["check", "db", "--controller-namespace", &w.ns]).ok(),
        &["are renewed at half"],
    );

    let token = || successor.data()["token"].as_str().unwrap().to_owned();
    w.controller().kill();
    let second = token();
    w.consumer.apply_all(bundle);
    proxy.forget();
    w.controller().restart();
    binding.sweep();
    assert!(proxy.requests().iter().all(|request| request.token == second && !request.is_write()));

    proxy.set_rule(|_| Action::status(503));
    binding.wait_reason("Connected", "Unreachable");
    let old = aged(&w.east, &second, 3000, 600);
    successor.patch(json!({"stringData": {"token": old}}));
    proxy.heal();
    eventually("a third token", token, |now| *now != old);
    create(&w, "a");
    w.widget(&w.east, "a").wait_exists();

    w.consumer.apply_all(export(&w, &[], &proxy.url(), 0, 5 * HOUR));
    wait_left(&binding, 5 * HOUR);
}

#[test]
fn a_suspended_binding_renews_too_and_no_claim_exports_a_successor() {
    let w = World::new();
    w.offer(&w.east);
    let mut bundle =
        export(&w, &["--to-provider", "secrets/app.kubernetes.io/any=x"], "", 13 * HOUR, 11 * HOUR);
    bundle[1]["spec"]["suspend"] = json!(true);
    w.consumer.apply_all(bundle);
    let successor =
        eventually("a successor", || successors(&w).pop().map(|it| it.name), Option::is_some).unwrap();
    let binding = w.consumer.object(BINDING, &w.ns, "db");
    let claim = json!({"resource": "secrets", "direction": "ToProvider", "names": [successor]});
    binding.patch(json!({"spec": {"suspend": false, "permissionClaims": [claim]}}));
    binding.wait_problem(&successor, "ClaimRefused");
}

#[test]
fn a_token_that_may_not_renew_is_warned_of_and_its_end_shows_on_new_objects() {
    let w = World::new();
    w.offer(&w.east);
    w.consumer.apply_all(export(&w, &["--renew=false"], "", 23 * HOUR, HOUR));
    let binding = w.consumer.object(BINDING, &w.ns, "db");
    binding.wait_ready();
    wait_left(&binding, HOUR);
    assert_mentions(
        &w.cli(&w.consumer, &["check", "db", "--controller-namespace", &w.ns]).ok(),
        &["do not renew"],
    );
    assert!(successors(&w).is_empty());
    let (untouched, edited) = (w.widget(&w.consumer, "untouched"), w.widget(&w.consumer, "edited"));
    for name in ["untouched", "edited"] {
        create(&w, name);
    }
    binding.wait_synced(2);

    w.consumer.apply_all(export(&w, &["--renew=false"], "", 25 * HOUR, -HOUR));
    binding.wait_message("Ready", "Unauthorized", &["expired at", "--secret-only"]);
    let new = w.widget(&w.consumer, "new");
    new.apply(json!({"spec": {"size": 1}}));
    edited.patch(json!({"spec": {"size": 2}}));
    for object in [&new, &edited] {
        object.wait("a problem", |seen| {
            seen.pointer(crate::harness::PROBLEM)
                .is_some_and(|it| it.to_string().contains("waits to be sent"))
        });
    }
    assert_eq!(untouched.field(crate::harness::PROBLEM), Value::Null);

    let secret = w.cli(&w.east, &["export", "db", "--secret-only"]).ok();
    assert_eq!(documents(&secret).len(), 1);
    w.consumer
        .kubectl_with_input(&["apply", "--server-side", "--force-conflicts", "-n", &w.ns, "-f-"], &secret)
        .ok();
    binding.wait_synced(3);
    for object in [&new, &edited] {
        object.wait_field(crate::harness::PROBLEM, Value::Null);
    }
}

#[test]
fn a_binding_with_an_invalid_spec_renews_too_also_after_a_restart() {
    let w = World::new();
    w.offer(&w.east);
    w.consumer.apply_all(export(&w, &[], "", HOUR, 23 * HOUR));
    let binding = w.consumer.object(BINDING, &w.ns, "db");
    binding.wait_ready();
    let typo = json!({"resource": "secrets", "direction": "ToProvider", "references": [{"resource": "typo.example.com", "jsonPath": ".spec.a"}]});
    w.controller().kill();
    let mut bundle = export(&w, &[], "", 13 * HOUR, 11 * HOUR);
    bundle[1]["spec"]["permissionClaims"] = json!([typo]);
    w.consumer.apply_all(bundle);
    assert!(successors(&w).is_empty());
    w.controller().restart();
    binding.wait_reason("Ready", "InvalidClaim");
    eventually("a successor", || successors(&w).len(), |count| *count == 1);
}

#[test]
fn a_namespace_whose_first_token_no_longer_works_goes_with_its_copies() {
    let w = World::managed();
    w.start(&[]);
    w.offer(&w.east);
    let proxy = w.proxy(&w.east);
    w.consumer.apply_all(export(&w, &[], &proxy.url(), 13 * HOUR, 11 * HOUR));
    let binding = w.consumer.object(BINDING, &w.ns, "db");
    binding.wait_ready();
    w.consumer.wait_served(&w.widgets);
    create(&w, "a");
    let successor = successors(&w).remove(0);
    let token = successor.data()["token"].as_str().unwrap().to_owned();
    proxy.set_rule(move |request| Action::status(401).when(request.token != token));

    w.controller().kill();
    let namespace = w.consumer.object("v1/Namespace", "", &w.ns);
    namespace.delete();
    successor.wait("its deletion to begin", |seen| seen["metadata"]["deletionTimestamp"].is_string());
    w.controller().restart();
    w.widget(&w.east, "a").wait_gone();
    namespace.wait_gone();
}
