mod plugins;

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use bindery_api::Reason::{self, InvalidKubeconfig, Unauthorized, UnsafeKubeconfig};
use k8s_openapi::ByteString;
use kube::client::ConfigExt;
use pem::Pem;
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::{Allowances, looks_like_one, pick_key, vet};
use crate::object::Problem;

const VALID: &str = include_str!("testdata/valid.crt");
const EXPIRED: &str = include_str!("testdata/expired.crt");

/// Everything in it that a message could quote holds `hunter2`.
const CLEAN: &str = "\
apiVersion: v1
kind: Config
clusters:
- name: hunter2-cluster
  cluster:
    server: https://hunter2.example:6443
users:
- name: hunter2-user
  user:
    token: hunter2
contexts:
- name: hunter2-context
  context: {cluster: hunter2-cluster, user: hunter2-user}
current-context: hunter2-context
";

fn document() -> Value {
    serde_yaml::from_str(CLEAN).unwrap()
}

/// The clean kubeconfig, with fields of its `cluster` or `user` set.
fn with(kind: &str, fields: &Value) -> String {
    let mut document = document();
    let section = &mut document[format!("{kind}s")][0][kind];
    section.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    document.to_string()
}

fn accepted(kubeconfig: impl AsRef<[u8]>) -> kube::Config {
    vet(kubeconfig.as_ref(), None, &Allowances::default()).unwrap().config
}

fn token(config: &kube::Config) -> Option<&str> {
    config.auth_info.token.as_ref().map(ExposeSecret::expose_secret)
}

fn assert_problem(problem: Option<Problem>, reason: Reason, cause: &str) {
    let problem = problem.unwrap_or_else(|| panic!("accepted, in spite of {cause}"));
    assert_eq!(problem.reason, reason, "{problem}");
    assert!(problem.message.contains(cause), "{cause} is not in: {problem}");
    assert!(!problem.message.contains("hunter2"), "{problem}");
}

fn assert_refused(kubeconfig: impl AsRef<[u8]>, reason: Reason, cause: &str) {
    assert_problem(vet(kubeconfig.as_ref(), None, &Allowances::default()).err(), reason, cause);
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

fn wrapped(text: &str) -> String {
    let encoded = STANDARD.encode(text);
    encoded.as_bytes().chunks(76).map(String::from_utf8_lossy).collect::<Vec<_>>().join("\n")
}

/// Only TLS looks inside a key, so these tests need no real one.
fn block(tag: &str) -> String {
    pem::encode(&Pem::new(tag, "hunter2"))
}

fn with_identity(chain: &str, key: &str) -> String {
    with(
        "user",
        &json!({"token": null, "client-certificate-data": wrapped(chain), "client-key-data": wrapped(key)}),
    )
}

fn saved_forms() -> Vec<Vec<u8>> {
    vec![
        CLEAN.into(),
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")).into(),
        utf16(&CLEAN.replace('\n', "\r\n")),
        format!("---\n{CLEAN}---\n").into(),
        document().to_string().into(),
        utf16(&format!("{:#}", document())),
        CLEAN.replace("token: ", "token: |\n      ").into(),
        CLEAN.replace("https://", "").into(),
        CLEAN.replace(":6443", ":6443/").into(),
        CLEAN.replace("current-context: hunter2-context", "current-context: ''").into(),
        CLEAN.replace("users:\n", "users:\n- {name: b, user: {exec: {command: sh}, token: [1]}}\n").into(),
        with("user", &json!({"exec": null, "tokenFile": "", "username": "a", "password": "b"})).into(),
    ]
}

#[test]
fn kubeconfigs_as_people_save_them_read_like_a_clean_one() {
    for form in saved_forms() {
        let config = accepted(&form);
        assert_eq!(config.cluster_url, "https://hunter2.example:6443/");
        assert_eq!(token(&config), Some("hunter2"));
        assert!(
            config.root_cert.is_none() && config.proxy_url.is_none() && config.auth_info.username.is_none()
        );
        assert!(!config.accept_invalid_certs && !config.default_retry);
    }
}

#[test]
fn the_key_is_the_named_one_or_a_usual_one_or_the_only_one() {
    let cases = [
        ("config kubeconfig value", None, Ok("kubeconfig")),
        ("config value value.yaml", None, Ok("value")),
        ("a config", None, Ok("config")),
        ("a", None, Ok("a")),
        ("a kubeconfig", Some("a"), Ok("a")),
        ("a b", None, Err("one of: a, b")),
        ("kubeconfig", Some("a"), Err("no key `a`")),
        ("", None, Err("is empty")),
    ];
    for (keys, key, expected) in cases {
        let data: BTreeMap<_, _> =
            keys.split_whitespace().map(|key| (key.to_owned(), ByteString(key.into()))).collect();
        match expected {
            Ok(picked) => assert_eq!(pick_key(&data, key), Ok(str::as_bytes(picked))),
            Err(cause) => assert_problem(pick_key(&data, key).err(), InvalidKubeconfig, cause),
        }
    }
}

#[test]
fn a_named_context_wins_over_the_current_one() {
    let kubeconfig = CLEAN
        .replace("users:\n", "users:\n- {name: b, user: {token: second}}\n")
        .replace("contexts:\n", "contexts:\n- {name: b, context: {cluster: hunter2-cluster, user: b}}\n");
    let select = |context: &str| vet(kubeconfig.as_bytes(), Some(context), &Allowances::default());
    assert_eq!(token(&accepted(&kubeconfig)), Some("hunter2"));
    assert_eq!(token(&select("b").unwrap().config), Some("second"));
    assert_problem(select("c").err(), InvalidKubeconfig, "`context: c` matches no entry");
    assert_refused(kubeconfig.replace("current-context", "#"), InvalidKubeconfig, "2 contexts");
}

#[test]
fn a_broken_outline_is_named_and_never_quoted() {
    let cases = [
        (String::new(), "is empty"),
        ("hunter2".to_owned(), "not a kubeconfig"),
        ("hunter2: 1".to_owned(), "no `contexts`"),
        (wrapped(CLEAN), "encoded twice"),
        (STANDARD.encode(utf16(CLEAN)), "encoded twice"),
        (format!("{CLEAN}---\n{CLEAN}"), "several documents"),
        (CLEAN.replace("token: ", "token: @"), "line 10"),
        (CLEAN.replace("token: ", "tokn: "), "no credentials"),
        (CLEAN.replace("token: ", "password: "), "not supported"),
        (CLEAN.replace("    token", "  token"), "indentation"),
        (CLEAN.replace(", user: hunter2-user", ""), "names no `user`"),
        (CLEAN.replace("name: hunter2-user", "name: b"), "no entry of `users`"),
        (CLEAN.replace("name: hunter2-context", "name: b"), "`current-context` matches no entry"),
        (CLEAN.replace("users:\n", "users:\n- name: hunter2-user\n"), "several entries of `users`"),
    ];
    for (kubeconfig, cause) in cases {
        assert_refused(kubeconfig, InvalidKubeconfig, cause);
    }
    assert_refused(b"token: hunter2\xFF", InvalidKubeconfig, "save it as UTF-8");
}

#[test]
fn unsafe_fields_are_refused_by_name() {
    let cases = [
        ("user", "exec", json!({"command": "hunter2"})),
        ("user", "auth-provider", json!({"name": "hunter2"})),
        ("user", "tokenFile", json!("hunter2")),
        ("user", "client-certificate", json!("hunter2")),
        ("user", "client-key", json!("hunter2")),
        ("cluster", "certificate-authority", json!("hunter2")),
        ("cluster", "insecure-skip-tls-verify", json!(true)),
        ("cluster", "server", json!("http://hunter2.example")),
        ("cluster", "proxy-url", json!("https://hunter2.example")),
        ("cluster", "proxy-url", json!("hunter2:3128")),
    ];
    for (kind, field, value) in cases {
        assert_refused(with(kind, &json!({field: value})), UnsafeKubeconfig, &format!("`{field}`"));
    }
}

#[test]
fn a_bad_field_is_named_and_never_quoted() {
    let ca = "certificate-authority-data";
    let cases = [
        ("cluster", json!({"server": null}), "no `server`"),
        ("cluster", json!({"server": "https://hunter2:port"}), "`server` is not a valid URL"),
        ("cluster", json!({"server": format!("https://a/{}", "a".repeat(65_000))}), "not a valid URL"),
        ("cluster", json!({"server": "https://a:hunter2@b"}), "only a host"),
        ("cluster", json!({"server": "https://a/?hunter2"}), "only a host"),
        ("cluster", json!({"proxy-url": "socks5:hunter2"}), "`proxy-url` is not a valid URL"),
        ("cluster", json!({"tls-server-name": "hunter2:443"}), "`tls-server-name`"),
        ("cluster", json!({"insecure-skip-tls-verify": "hunter2"}), "true or false"),
        ("cluster", json!({ca: "DATA+OMITTED"}), "has hidden"),
        ("cluster", json!({ca: VALID}), "encode the whole PEM"),
        ("cluster", json!({ca: wrapped(&wrapped(VALID))}), "encoded twice"),
        ("cluster", json!({ca: wrapped("hunter2")}), "no PEM block"),
        ("user", json!({"token": "REDACTED"}), "has hidden"),
        ("user", json!({"token": "hunter2\nhunter2"}), "`token` holds a line break"),
        ("user", json!({"token": ["hunter2"]}), "`token` must be a string"),
        ("user", json!({"client-certificate-data": wrapped(VALID)}), "has no key"),
        ("user", json!({"client-key-data": wrapped("hunter2")}), "has no certificate"),
        ("user", json!({"as": "hunter2\n"}), "`as` holds"),
        ("user", json!({"as-groups": ["hunter2"]}), "add `as`"),
        ("user", json!({"as": "a", "as-groups": vec!["hunter2"; 2000]}), "use fewer"),
        ("user", json!({"as": "a", "as-user-extra": {"a": ["hunter2\r"]}}), "`as-user-extra` holds"),
        ("user", json!({"as": "a", "as-user-extra": {"hunter2": "a"}}), "list of strings"),
    ];
    for (kind, fields, cause) in cases {
        assert_refused(with(kind, &fields), InvalidKubeconfig, cause);
    }
}

#[test]
fn the_fields_of_a_cluster_reach_the_client() {
    let kubeconfig = with(
        "cluster",
        &json!({
            "server": "HTTPS://Rancher.example/k8s/clusters/c-1/",
            "proxy-url": "socks5://me:secret@Proxy.example",
            "tls-server-name": "kubernetes",
            "insecure-skip-tls-verify": true,
            "certificate-authority-data": wrapped(&format!("\u{feff}{VALID}# old\n{EXPIRED}").replace('\n', "\r\n")),
        }),
    );
    let allowances = Allowances { insecure_tls: true, ..Allowances::default() };
    let config = vet(kubeconfig.as_bytes(), None, &allowances).unwrap().config;
    assert_eq!(config.cluster_url.to_string(), "https://rancher.example/k8s/clusters/c-1");
    assert_eq!(config.proxy_url.unwrap().to_string(), "socks5://me:secret@proxy.example:1080/");
    assert_eq!(config.tls_server_name.as_deref(), Some("kubernetes"));
    assert_eq!(
        config.root_cert.unwrap(),
        [VALID, EXPIRED].map(|text| pem::parse(text).unwrap().into_contents())
    );
    assert!(config.accept_invalid_certs);
}

#[test]
fn impersonation_reaches_the_client() {
    let fields = json!({"as": "a", "as-uid": "1", "as-groups": ["b"], "as-user-extra": {"c": ["d"]}});
    let mut expected = fields.clone();
    expected["token"] = json!("hunter2");
    assert_eq!(serde_json::to_value(accepted(with("user", &fields)).auth_info).unwrap(), expected);
}

#[test]
fn a_client_certificate_and_its_key_are_rewritten_without_other_blocks() {
    for tag in ["PRIVATE KEY", "RSA PRIVATE KEY", "EC PRIVATE KEY"] {
        let auth = accepted(with_identity(VALID, &[block("EC PARAMETERS"), block(tag)].concat())).auth_info;
        let read = |data: &str| pem::parse_many(STANDARD.decode(data).unwrap()).unwrap();
        assert_eq!(read(&auth.client_certificate_data.unwrap()), [pem::parse(VALID).unwrap()]);
        assert_eq!(read(auth.client_key_data.unwrap().expose_secret()), [Pem::new(tag, "hunter2")]);
    }
}

#[test]
fn an_unusable_client_certificate_says_why() {
    let key = block("PRIVATE KEY");
    assert_refused(with_identity(EXPIRED, &key), Unauthorized, "expired on 2021-02-03T04:05:06Z");
    assert_refused(with_identity(&key, VALID), InvalidKubeconfig, "no PEM block of the type CERTIFICATE");
    assert_refused(with_identity(VALID, &block("ENCRYPTED PRIVATE KEY")), InvalidKubeconfig, "is encrypted");
}

#[test]
fn allowed_servers_limit_servers_and_proxies() {
    let cases = [
        ("a.example", "a.example:6443", true),
        ("A.example", "a.EXAMPLE", true),
        ("a.example", "a.example.other.example", false),
        ("a.example:6443", "a.example:6443/prefix", true),
        ("a.example:6443", "a.example", false),
        ("*.a.example", "c.b.a.example:1", true),
        ("*.a.example", "a.example", false),
        ("*.a.example", "ba.example", false),
        ("*.a.example", "other.example/.a.example", false),
        ("*.a.example:1", "b.a.example:2", false),
        ("*.0.0.1", "127.0.0.1", false),
        ("127.0.0.1", "127.0.0.1:1", true),
        ("::1", "[::1]:1", true),
        ("[::1]", "[0::1]:1", true),
        ("[::1]:2", "[::1]:1", false),
        ("", "a.example", false),
    ];
    for (entry, address, allowed) in cases {
        let servers = vec!["hunter2.example:6443".to_owned(), entry.to_owned()];
        let allowances = Allowances { servers, ..Allowances::default() };
        for (field, scheme) in [("server", "https"), ("proxy-url", "http"), ("proxy-url", "socks5")] {
            let kubeconfig = with("cluster", &json!({field: format!("{scheme}://{address}")}));
            let problem = vet(kubeconfig.as_bytes(), None, &allowances).err();
            if allowed {
                assert_eq!(problem, None, "{entry} and {scheme}://{address}");
            } else {
                assert_problem(problem, UnsafeKubeconfig, "--allowed-servers");
            }
        }
    }
}

#[test]
fn a_kubeconfig_is_recognised_in_any_disguise() {
    let mut forms = saved_forms();
    forms.push(CLEAN.chars().flat_map(|c| u32::from(c).to_be_bytes()).collect());
    forms.push(CLEAN.replace("token: ", "token: \"").into());
    forms.push(json!({"values": document().to_string()}).to_string().into());
    for form in forms {
        let once = STANDARD.encode(&form);
        for disguise in [form, utf16(&once), wrapped(&once).into(), once.into()] {
            assert!(looks_like_one(&disguise), "{}", String::from_utf8_lossy(&disguise));
        }
    }
}

#[test]
fn ordinary_values_are_not_taken_for_a_kubeconfig() {
    let prose = "our clusters have users, and each cluster has a server: see the wiki";
    for value in ["", "hunter2", VALID, prose, "server: db\nusers: [a]\ncluster: main"] {
        assert!(!looks_like_one(value.as_bytes()) && !looks_like_one(wrapped(value).as_bytes()), "{value}");
    }
}

/// kube can make headers of what is accepted, and a refusal quotes nothing.
fn assert_harmless(kubeconfig: &[u8]) {
    match vet(kubeconfig, None, &Allowances::default()) {
        Ok(vetted) => {
            assert_eq!(vetted.config.cluster_url.scheme_str(), Some("https"));
            assert!(vetted.config.auth_layer().is_ok() && vetted.config.extra_headers_layer().is_ok());
            assert!(looks_like_one(kubeconfig));
        }
        Err(problem) => assert!(!problem.message.contains("hunter2"), "{problem}"),
    }
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(3), failure_persistence: None, cases: 256, ..Config::default()
    })]

    #[test]
    fn a_damaged_kubeconfig_is_harmless(edits in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..4)) {
        let mut bytes = CLEAN.as_bytes().to_vec();
        for (place, byte) in edits {
            *place.get_mut(&mut bytes) = byte;
        }
        assert_harmless(&bytes);
    }

    #[test]
    fn any_text_in_any_field_is_harmless(
        (kind, field) in prop::sample::select(vec![
            ("cluster", "server"), ("cluster", "proxy-url"), ("cluster", "tls-server-name"),
            ("cluster", "certificate-authority-data"), ("user", "token"), ("user", "as"), ("user", "client-key-data"),
        ]),
        text in "(https://|socks5://)?[ -~\né]{0,4}hunter2[ -~\né]{0,4}",
    ) {
        assert_harmless(with(kind, &json!({field: text})).as_bytes());
    }
}
