//! Kubeconfigs connect as people save them. Those that cannot say why, and are never quoted.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::harness::{Kubeconfig, Object, World, assert_mentions, command, merged, run};

/// A Binding of nothing but a provider, and its Secret, both called `name`.
pub fn bind_kubeconfig(w: &World, name: &str, kubeconfig: impl AsRef<[u8]>) -> Object {
    w.secret(&w.consumer, name).apply(json!({"data": {"kubeconfig": BASE64_STANDARD.encode(kubeconfig)}}));
    w.bind(name, json!({"kubeconfigSecretRef": {"name": name}}))
}

/// A kubeconfig after a merge patch to its only cluster and one to its only user.
pub fn edited(kubeconfig: &Kubeconfig, cluster: Value, user: Value) -> String {
    let mut all = kubeconfig.json();
    for (pointer, patch) in [("/clusters/0/cluster", cluster), ("/users/0/user", user)] {
        let section = all.pointer_mut(pointer).unwrap();
        *section = merged(section.take(), patch);
    }
    serde_yaml::to_string(&all).unwrap()
}

/// Only a client that east accepts can read its ID.
#[track_caller]
pub fn wait_connected_to_east(w: &World, binding: &Object) {
    binding.wait_field("/status/providers/0/clusterID", w.east.id.as_str());
    binding.wait_true("Connected");
}

/// The kubeconfig with a second context, which would be refused if it were the selected one.
fn with_unused_context(kubeconfig: &Kubeconfig) -> Value {
    let mut all = kubeconfig.json();
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "false"});
    let cluster = json!({"server": kubeconfig.server, "insecure-skip-tls-verify": true});
    for (list, entry) in [
        ("clusters", json!({"name": "cloud", "cluster": cluster})),
        ("users", json!({"name": "cloud", "user": {"exec": exec}})),
        ("contexts", json!({"name": "cloud", "context": {"cluster": "cloud", "user": "cloud"}})),
    ] {
        all[list].as_array_mut().unwrap().insert(0, entry);
    }
    all
}

#[test]
fn kubeconfigs_connect_however_they_were_saved_unless_encoded_twice_or_ambiguous() {
    let w = World::new();
    let (clean, gateway) = (w.east.kubeconfig(), w.proxy(&w.east));
    gateway.strip_prefix("/k8s/clusters/c-1");
    let (yaml, crlf) = (clean.to_string(), clean.to_string().replace('\n', "\r\n"));
    let ca = BASE64_STANDARD.encode(&clean.ca).into_bytes();
    let wrapped: Vec<_> = ca.chunks(76).map(String::from_utf8_lossy).collect();
    let at = |server: &str| clean.with_server(server).to_string();
    let texts = [
        ("crlf", crlf.clone()),
        ("bom", format!("\u{feff}{yaml}")),
        ("json", format!("{:#}", clean.json())),
        ("wrapped", edited(&clean, json!({"certificate-authority-data": wrapped.join("\n")}), json!({}))),
        ("newline", clean.with_token(&format!("{}\n", clean.token)).to_string()),
        ("no-scheme", at(clean.server.trim_start_matches("https://"))),
        ("slash", at(&format!("{}/", clean.server))),
        ("prefix", at(&format!("{}/k8s/clusters/c-1", gateway.url()))),
        ("unused-exec", with_unused_context(&clean).to_string()),
        ("only-context", merged(clean.json(), json!({"current-context": null})).to_string()),
    ];
    let mut bindings = Vec::from(texts.map(|(name, text)| bind_kubeconfig(&w, name, text)));
    let powershell: Vec<u8> = format!("\u{feff}{crlf}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    bindings.push(bind_kubeconfig(&w, "utf-16", powershell));
    let other_current = merged(with_unused_context(&clean), json!({"current-context": "cloud"})).to_string();
    w.secret(&w.consumer, "keys").apply_data(json!({"kubeconfig": "not this one", "chosen": other_current}));
    bindings.push(
        w.bind("keys", json!({"kubeconfigSecretRef": {"name": "keys", "key": "chosen", "context": "main"}})),
    );

    for binding in &bindings {
        wait_connected_to_east(&w, binding);
    }
    assert_unusable_ones_are_explained(&w);
}

fn assert_unusable_ones_are_explained(w: &World) {
    let clean = w.east.kubeconfig();
    let (yaml, encoded) = (clean.to_string(), BASE64_STANDARD.encode(clean.to_string()));
    let no_current = merged(with_unused_context(&clean), json!({"current-context": null})).to_string();
    w.secret(&w.consumer, "several-keys").apply_data(json!({"production": yaml, "staging": yaml}));
    let cases = [
        (bind_kubeconfig(w, "encoded", &encoded), ["base64", "twice"]),
        (bind_kubeconfig(w, "no-current", no_current), ["ambiguous", "current-context"]),
        (bind_kubeconfig(w, "joined", format!("{yaml}---\n{yaml}")), ["ambiguous", "documents"]),
        (
            w.bind("several-keys", json!({"kubeconfigSecretRef": {"name": "several-keys"}})),
            ["production", "staging"],
        ),
    ];

    for (binding, cause) in &cases {
        binding.wait_message("Connected", "InvalidKubeconfig", cause);
        let said =
            [binding.read().to_string(), json!(binding.events()).to_string(), w.controller().log()].concat();
        assert!(!said.contains(&clean.token) && !said.contains(&encoded[..40]), "{said}");
    }
}

#[track_caller]
pub fn openssl(arguments: &str, paths: &[(&str, &str)], input: &str) -> String {
    let mut openssl = command("openssl");
    openssl.args(arguments.split(' '));
    for (flag, path) in paths {
        openssl.args([flag, path]);
    }
    run(&mut openssl, input).ok()
}

/// A kubeconfig for east, whose client CA certifies `key` as an admin's until `expiry` (YYMMDD).
fn certified(w: &World, key: &str, expiry: &str) -> String {
    // `openssl ca` is the one way to choose the dates that every version has.
    let (index, serial) = (w.file("ca/index", ""), w.file("ca/serial", "01\n"));
    let config = format!(
        "[ca]\ndefault_ca = test\n\
         [test]\ndatabase = {index}\nserial = {serial}\nnew_certs_dir = {}\ndefault_md = sha256\n\
         policy = subject\nx509_extensions = client\n\
         [subject]\norganizationName = supplied\ncommonName = supplied\n\
         [client]\nextendedKeyUsage = clientAuth\n",
        w.path("ca")
    );
    let plain = w.file("key", key.replace("ED25519 ", ""));
    let request = openssl("req -new -subj /O=system:masters/CN=client", &[("-key", &plain)], "");
    let certificate = openssl(
        &format!("ca -batch -notext -startdate 200101000000Z -enddate {expiry}000000Z"),
        &[
            ("-config", &w.file("ca/config", config)),
            ("-cert", &w.east.file("client-ca.crt")),
            ("-keyfile", &w.east.file("client-ca.key")),
            ("-in", &w.file("request", request)),
        ],
        "",
    );
    let user = json!({
        "token": null,
        "client-certificate-data": BASE64_STANDARD.encode(certificate),
        "client-key-data": BASE64_STANDARD.encode(key),
    });
    edited(&w.east.kubeconfig(), json!({}), user)
}

#[test]
fn client_certificates_connect_with_rsa_and_ec_keys_and_an_expired_one_gives_its_date() {
    let w = World::new();
    let rsa = openssl("genpkey -algorithm RSA -pkeyopt rsa_keygen_bits:2048", &[], "");
    let ec = openssl("genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-384", &[], "");
    let expired = bind_kubeconfig(&w, "expired", certified(&w, &ec, "210304"));
    let keys = [
        ("rsa-pkcs1", openssl("pkey -traditional", &[], &rsa)),
        ("rsa-pkcs8", rsa),
        ("ec-sec1-with-parameters", openssl("ecparam -name prime256v1 -genkey", &[], "")),
        ("ec-pkcs8", ec),
        (
            "labelled-ed25519",
            openssl("genpkey -algorithm ed25519", &[], "").replace("PRIVATE", "ED25519 PRIVATE"),
        ),
    ];

    for binding in keys.map(|(name, key)| bind_kubeconfig(&w, name, certified(&w, &key, "491231"))) {
        wait_connected_to_east(&w, &binding);
    }
    expired.wait_message("Connected", "Unauthorized", &["expired on 2021-03-04"]);
}

/// An admin's certificate for east, in the version that `openssl x509 -req` made until OpenSSL 3.2.
fn version_1_certificate(w: &World, key: &str) -> String {
    // The system's configuration would add extensions, which need version 3.
    let (key, config) = (w.file("key", key), w.file("config", "[req]\ndistinguished_name = none\n[none]\n"));
    let (ca, ca_key) = (w.east.file("client-ca.crt"), w.east.file("client-ca.key"));
    let request = "req -new -subj /O=system:masters/CN=client";
    let requester = [("-config", config.as_str()), ("-key", &key)];
    let (signing, signer) = ("-set_serial 1 -days 1", [("-CA", ca.as_str()), ("-CAkey", &ca_key)]);
    let help = run(command("openssl").args(["req", "-help"]), "");
    if [help.stdout, help.stderr].concat().contains("-x509v1") {
        openssl(&format!("{request} -x509v1 {signing}"), &[requester, signer].concat(), "")
    } else {
        openssl(&format!("x509 -req {signing}"), &signer, &openssl(request, &requester, ""))
    }
}

#[test]
fn a_version_1_client_certificate_connects() {
    let w = World::new();
    let key = openssl("genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256", &[], "");
    let certificate = version_1_certificate(&w, &key);
    assert_mentions(&openssl("x509 -noout -text", &[], &certificate), &["Version: 1 "]);
    let user = json!({
        "token": null,
        "client-certificate-data": BASE64_STANDARD.encode(certificate),
        "client-key-data": BASE64_STANDARD.encode(key),
    });

    let binding = bind_kubeconfig(&w, "old", edited(&w.east.kubeconfig(), json!({}), user));
    wait_connected_to_east(&w, &binding);
}
