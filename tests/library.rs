//! The public library, called in this process.

use std::{
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use bindery::{Bundle, Cluster, Clusters, Health, Next, Operator, Problem};
use bindery_api::{
    Reason,
    binding::{HealthCheck, IgnoreFields},
};
use k8s_openapi::api::{apps::v1::Deployment, core::v1::ConfigMap};
use kube::{ResourceExt, config::KubeConfigOptions};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::harness::{
    Action, DEPLOYMENT, Object, RUNTIME, Request, World, assert_mentions, eventually, with,
};

fn home(w: &World) -> kube::Config {
    let file = kube::config::Kubeconfig::read_from(w.consumer.kubeconfig_path()).unwrap();
    let config = RUNTIME.block_on(kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()));
    let mut config = config.unwrap();
    // kube takes one from the environment.
    config.proxy_url = None;
    config
}

fn fleet(w: &World) -> Clusters {
    Clusters::from_secrets(home(w), &w.ns, "member=true").unwrap()
}

fn enrol(w: &World, name: &str, kubeconfig: &impl std::fmt::Display) -> Object {
    let secret = w.connect(name, kubeconfig);
    secret.label("member", "true");
    secret
}

/// An operator for ConfigMaps that notes each call, as `<cluster>/<name>=<value>`.
struct Recorder {
    calls: Arc<Mutex<Vec<String>>>,
    _task: AbortOnDropHandle<()>,
}

impl Recorder {
    fn start(w: &World) -> Self {
        Self::start_with(w, Operator::new(fleet(w)), |_, _| async { Ok(Next::OnChange) })
    }

    /// `behave` gets the object's name, and how many calls like this one there have been, with this one.
    fn start_with<Fut>(
        w: &World,
        operator: Operator,
        behave: impl Fn(String, usize) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output = Result<Next, &'static str>> + Send + 'static,
    {
        let calls = Arc::new(Mutex::new(Vec::new()));
        let noted = Arc::clone(&calls);
        let reconcile = move |cluster: Cluster, map: ConfigMap| {
            let name = map.name_any();
            let value = map.data.unwrap_or_default().remove("value").unwrap_or_default();
            let call = format!("{}/{name}={value}", cluster.name());
            let mut calls = noted.lock();
            calls.push(call.clone());
            behave(name, calls.iter().filter(|other| **other == call).count())
        };
        Self {
            calls,
            _task: AbortOnDropHandle::new(RUNTIME.spawn(operator.within(w.ns.as_str()).run(reconcile))),
        }
    }

    #[track_caller]
    fn wait(&self, call: &str, times: usize) {
        let enough = |calls: &Vec<String>| calls.iter().filter(|other| *other == call).count() >= times;
        eventually(&format!("{times} of the call {call}"), || self.calls.lock().clone(), enough);
    }
}

#[test]
fn one_reconciler_serves_clusters_as_they_join_and_leave() {
    let w = World::idle();
    w.config_map(&w.east, "a").apply_data(json!({"value": "1"}));
    w.config_map(&w.west, "held").apply_data(json!({"value": "1"}));
    enrol(&w, "east", &w.east.kubeconfig());
    let cancelled = CancellationToken::new();
    let signal = cancelled.clone();
    let recorder = Recorder::start_with(&w, Operator::new(fleet(&w)), move |name, _| {
        let guard = (name == "held").then(|| signal.clone().drop_guard());
        async move {
            if let Some(_held) = guard {
                pending::<()>().await;
            }
            Ok(Next::OnChange)
        }
    });
    recorder.wait("east/a=1", 1);

    let west = enrol(&w, "west", &w.west.kubeconfig());
    recorder.wait("west/held=1", 1);
    west.label("member", Value::Null);
    eventually("the call in west to be cancelled", || cancelled.is_cancelled(), |done| *done);

    w.config_map(&w.west, "b").apply_data(json!({"value": "1"}));
    w.config_map(&w.east, "a").apply_data(json!({"value": "2"}));
    recorder.wait("east/a=2", 1);
    assert!(!recorder.calls.lock().iter().any(|call| call.starts_with("west/b")));
}

#[test]
fn calls_and_watches_follow_the_secret_as_it_changes() {
    let w = World::idle();
    let (old, new) = (w.proxy(&w.east), w.proxy(&w.east));
    let map = w.config_map(&w.east, "a");
    map.apply_data(json!({"value": "1"}));
    enrol(&w, "east", &old.kubeconfig().with_token("wrong"));
    let recorder = Recorder::start(&w);
    old.wait_requests(1, |request| request.status == Some(401));

    w.connect("east", &old.kubeconfig());
    recorder.wait("east/a=1", 1);

    // The watch on the old path goes silent, and would outlast this test.
    old.drop_traffic();
    w.connect("east", &new.kubeconfig());
    map.apply_data(json!({"value": "2"}));
    recorder.wait("east/a=2", 1);
}

#[test]
fn a_call_that_fails_panics_or_hangs_is_tried_again_while_another_cluster_hangs() {
    let w = World::idle();
    let silent = w.proxy(&w.west);
    silent.drop_traffic();
    enrol(&w, "a-silent", &silent.kubeconfig());
    enrol(&w, "east", &w.east.kubeconfig());
    for name in ["fails", "hangs", "panics", "repeats"] {
        w.config_map(&w.east, name).apply_data(json!({"value": "1"}));
    }
    let operator = Operator::new(fleet(&w)).concurrency(2).timeout(Duration::from_secs(5));
    let recorder = Recorder::start_with(&w, operator, |name, count| async move {
        match (name.as_str(), count) {
            ("fails", 1) => Err("on purpose"),
            ("hangs", 1) => pending().await,
            ("panics", 1) => panic!("on purpose"),
            ("repeats", 1) => Ok(Next::After(Duration::from_millis(100))),
            _ => Ok(Next::OnChange),
        }
    });
    for name in ["fails", "hangs", "panics", "repeats"] {
        recorder.wait(&format!("east/{name}=1"), 2);
    }
}

#[test]
fn an_object_has_one_call_at_a_time_though_two_secrets_lead_to_its_cluster() {
    let w = World::idle();
    w.config_map(&w.east, "a").apply_data(json!({"value": "1"}));
    enrol(&w, "one", &w.east.kubeconfig());
    enrol(&w, "two", &w.east.kubeconfig());
    let (running, most) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let peak = Arc::clone(&most);
    let recorder = Recorder::start_with(&w, Operator::new(fleet(&w)), move |_, _| {
        peak.fetch_max(running.fetch_add(1, SeqCst) + 1, SeqCst);
        let running = Arc::clone(&running);
        async move {
            tokio::time::sleep(Duration::from_secs(1)).await;
            running.fetch_sub(1, SeqCst);
            Ok(Next::OnChange)
        }
    });
    recorder.wait("one/a=1", 1);
    recorder.wait("two/a=1", 1);
    assert_eq!(most.load(SeqCst), 1);
}

#[test]
fn each_member_gets_a_result_of_its_own_and_bad_kubeconfigs_are_refused_unquoted() {
    let w = World::idle();
    enrol(&w, "east", &w.east.kubeconfig());
    w.connect("unlabelled", &w.west.kubeconfig());
    let trace = w.path("ran");
    let mut with_exec = w.west.kubeconfig().json();
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "touch", "args": [trace]});
    with_exec["users"][0]["user"] = json!({"exec": exec});
    enrol(&w, "plugin", &with_exec);

    let clusters = fleet(&w);
    let identify = |cluster: Cluster| async move { Ok::<_, Problem>(cluster.id().to_owned()) };
    let results = RUNTIME.block_on(clusters.each(identify)).unwrap();
    let outcomes: Vec<_> =
        results.into_iter().map(|(name, result)| (name, result.map_err(|problem| problem.reason))).collect();
    let refused = Err(Reason::UnsafeKubeconfig);
    assert_eq!(outcomes, [("east".to_owned(), Ok(w.east.id.clone())), ("plugin".to_owned(), refused)]);
    assert!(!std::path::Path::new(&trace).exists());
    assert_eq!(RUNTIME.block_on(clusters.connect("unlabelled")).unwrap_err().reason, Reason::UnknownProvider);

    let broken = Clusters::from_contexts(w.file("broken", "users: [{user: {token: hunter2}"));
    let problem = RUNTIME.block_on(broken.names()).unwrap_err();
    assert_eq!(problem.reason, Reason::InvalidKubeconfig);
    assert!(!problem.message.contains("hunter2"), "{problem}");
}

#[test]
fn a_bundle_is_applied_judged_pruned_and_removed_and_leaves_other_objects_alone() {
    let w = World::idle();
    enrol(&w, "east", &w.east.kubeconfig());
    let control = RUNTIME.block_on(Clusters::home(home(&w)).unwrap().connect("home")).unwrap();
    let east = RUNTIME.block_on(fleet(&w).connect("east")).unwrap();
    let map = |name: &str| -> ConfigMap {
        let metadata = json!({"name": name, "namespace": w.ns});
        serde_json::from_value(json!({"metadata": metadata, "data": {"value": "ours"}})).unwrap()
    };
    let owned_by = |owner: &str| Bundle::new(&control, &map(owner));
    let apply = |bundle: &Bundle| RUNTIME.block_on(bundle.apply(east.clone()));
    let [a, b, foreign, rivals] = ["a", "b", "foreign", "rivals"].map(|name| w.config_map(&w.east, name));
    foreign.apply_data(json!({"value": "theirs"}));
    assert_eq!(apply(&owned_by("rival").with([map("rivals")])), Ok(Health::Ready));
    let untouched = [foreign.version(), rivals.version()];

    let labels = json!({"app": "web"});
    let pod =
        json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": "web"}]}});
    let spec = json!({"selector": {"matchLabels": labels}, "template": pod});
    let web: Deployment = serde_json::from_value(json!({"metadata": {"name": "web"}, "spec": spec})).unwrap();
    let health = apply(&owned_by("owner").with([map("a"), map("b")]).with([web]));
    assert!(matches!(&health, Ok(Health::Progressing(why)) if why.contains("web")), "{health:?}");
    let deployment = w.east.object("apps/v1/Deployment", &w.ns, "web");
    assert!(a.exists() && b.exists() && deployment.exists());

    let smaller = owned_by("owner").with([map("a")]).with::<Deployment>([]);
    assert_eq!(apply(&smaller), Ok(Health::Ready));
    assert!(a.exists() && !b.exists() && !deployment.exists());

    let problem = apply(&smaller.clone().with([map("foreign"), map("rivals")])).unwrap_err();
    assert_eq!(problem.reason, Reason::Conflict);
    assert_mentions(&problem.message, &["foreign", "rivals", "rename"]);
    for setting in ["conflictPolicy", "map them", "Binding"] {
        assert!(!problem.message.contains(setting), "a bundle has no such thing: {problem}");
    }

    a.patch(json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    let remove = || RUNTIME.block_on(smaller.remove(east.clone())).map_err(|problem| problem.reason);
    assert_eq!(remove(), Err(Reason::Progressing));
    a.patch(json!({"metadata": {"finalizers": null}}));
    assert_eq!(remove(), Ok(()));
    assert!(!a.exists());
    assert_eq!([foreign.version(), rivals.version()], untouched);
}

#[test]
fn a_watch_of_the_members_that_ends_at_once_is_started_again_with_back_off() {
    let w = World::idle();
    let proxy = w.proxy(&w.consumer);
    proxy.set_rule(|request| Action::text(200, "").when(request.is_watch()));
    let mut config = home(&w);
    config.cluster_url = proxy.url().parse().unwrap();
    let began = Instant::now();
    let operator = Operator::new(Clusters::from_secrets(config, &w.ns, "member=true").unwrap());
    let _recorder = Recorder::start_with(&w, operator, |_, _| async { Ok(Next::OnChange) });

    proxy.wait_requests(5, Request::is_watch);
    // The four pauses add up to more than this, however fast the machine.
    assert!(began.elapsed() > Duration::from_secs(5), "{:#?}", proxy.requests());
}

#[test]
fn a_bundle_lands_awkward_edits_ignores_fields_and_judges_by_an_expression() {
    let w = World::idle();
    enrol(&w, "east", &w.east.kubeconfig());
    let clusters = fleet(&w);
    let apply = |manifest: Value, ready: &str| {
        RUNTIME.block_on(async {
            let cluster = clusters.connect("east").await.unwrap();
            let owner: ConfigMap =
                serde_json::from_value(json!({"metadata": {"name": "owner", "namespace": w.ns}})).unwrap();
            let resource = || "deployments.apps".to_owned();
            Bundle::new(&cluster, &owner)
                .with([serde_json::from_value::<Deployment>(manifest).unwrap()])
                .ignore_fields(IgnoreFields {
                    resource: resource(),
                    paths: vec!["/spec/replicas".into()],
                    ..IgnoreFields::default()
                })
                .health_check(HealthCheck {
                    resource: resource(),
                    ready: Some(ready.into()),
                    ..HealthCheck::default()
                })
                .apply(cluster)
                .await
        })
    };
    let web = crate::manifests::deployment("web", 2);
    assert!(matches!(apply(web.clone(), "spec.replicas == 7"), Ok(Health::Progressing(_))));
    let copy = w.east.object(DEPLOYMENT, &w.ns, "web");
    copy.edit("/spec/replicas", json!(7));

    let recreated = with(web, "/spec/strategy/type", json!("Recreate"));
    assert_eq!(apply(recreated.clone(), "spec.replicas == 7"), Ok(Health::Ready));
    assert_eq!(copy.field("/spec/strategy"), json!({"type": "Recreate"}));
    assert_eq!(apply(recreated, "spec.").unwrap_err().reason, Reason::InvalidExpression);
}
