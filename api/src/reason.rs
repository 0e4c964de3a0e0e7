use strum::{Display, EnumIter, EnumString, IntoStaticStr};

/// The conditions of a Binding. A FleetSync has only `Ready` and `Stalled`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumIter, IntoStaticStr)]
#[non_exhaustive]
pub enum ConditionType {
    /// `Connected`, `SchemaSynced` and `Synced` are true; so is `Healthy`, with `wait`; and any roll-out is
    /// complete. Otherwise it repeats the first that is false, else the first that is unknown. A suspended
    /// Binding has only this condition, which is unknown.
    Ready,
    /// Every provider answers, as the cluster that it should be.
    Connected,
    /// Every bound CRD is installed and agrees with its providers.
    SchemaSynced,
    /// Every copy exists, and is what its source says.
    Synced,
    /// Every copy is ready.
    Healthy,
    /// Present while the controller works toward `Ready`.
    Reconciling,
    /// Present while only a person can bring `Ready` back.
    Stalled,
    /// Present while two claims want one object. It does not change `Ready`.
    ClaimsClash,
    /// Present while copies have lost their source. It does not change `Ready`.
    Strays,
    /// Present if two shards have selected the Binding in the last 3 minutes. It does not change `Ready`.
    ShardOverlap,
}

/// Why a condition is what it is, or why an object is in trouble.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)] //
#[derive(Display, EnumIter, EnumString, IntoStaticStr)]
#[non_exhaustive]
pub enum Reason {
    /// All is well.
    ///
    /// Fix: Nothing.
    Succeeded,
    /// A sweep is under way, or a copy is not ready yet.
    ///
    /// Fix: Wait. If it lasts, look at the copy that the message names, and at its operator.
    Progressing,
    /// A copy reports that it has failed, or the message says that the controller has a bug.
    ///
    /// Fix: Mend the copy on the provider, or its spec. Report a bug with the controller's log.
    Failed,
    /// `spec.suspend` is set.
    ///
    /// Fix: Run `bindery resume`.
    Suspended,
    /// The Secret with a kubeconfig, or with a FleetSync's key, does not exist.
    ///
    /// Fix: Create it in the same namespace.
    SecretNotFound,
    /// The kubeconfig is unreadable, ambiguous, encoded twice or without credentials.
    ///
    /// Fix: Make it with `kubectl config view --minify --flatten`, or set `key` or `context`.
    InvalidKubeconfig,
    /// The kubeconfig has a field or a server that the controller does not allow.
    ///
    /// Fix: Use `bindery export`, or allow it with a flag of the controller.
    UnsafeKubeconfig,
    /// The token or certificate has expired or was revoked, `exec` failed, or the server takes bindery for
    /// `system:anonymous`.
    ///
    /// Fix: Put new credentials in the Secret.
    Unauthorized,
    /// A right is missing, in either cluster or at Google.
    ///
    /// Fix: Grant the verb and resource that the message names.
    Forbidden,
    /// There is no answer, a TLS failure, a 429, a 5xx from a proxy or to a read, or a reply that cannot be
    /// read.
    ///
    /// Fix: Check the address as the controller sees it, the CA and the proxy. Raise `timeout` for a slow
    /// server.
    Unreachable,
    /// Another cluster answers than the one that is pinned or declared.
    ///
    /// Fix: Restore the kubeconfig, or annotate its Secret `bindery.dev/replaces` with the old ID.
    ClusterChanged,
    /// Two providers are the same cluster.
    ///
    /// Fix: Remove one.
    DuplicateProvider,
    /// The provider is the consumer itself.
    ///
    /// Fix: Use another cluster, or a Binding with only manifests.
    ProviderIsConsumer,
    /// `providerSelector` matches no Secret.
    ///
    /// Fix: Label one. Imported Secrets do not count.
    NoProviders,
    /// No provider has the CRD, an `External` one is not installed, or a manifest's kind is not served. For a
    /// FleetSync, Cluster API or the ServiceAccount of `federation` is missing.
    ///
    /// Fix: Correct the name, or install what is missing.
    ResourceNotFound,
    /// The consumer has a CRD of that name which bindery did not install.
    ///
    /// Fix: Set `schema: External`.
    ForeignCRD,
    /// A provider's schema differs from the consumer's, or a change to it is held back.
    ///
    /// Fix: Align them at the named paths, set `version`, or take the change with `schema: Force`.
    SchemaMismatch,
    /// An object that is not bindery's already has the name that a copy, or a fleet's member, needs.
    ///
    /// Fix: Rename one of them. If another Binding delivers it, remove it there to hand it over. For an
    /// unmarked one on a provider, set `conflictPolicy: Adopt`.
    Conflict,
    /// The server refuses this object: by validation, a quota, its size, or a webhook that denies it, is down
    /// or strips its markers. For a FleetSync, Google answers 400 or 404, or this cluster refuses a write.
    ///
    /// Fix: Correct the object, or the webhook. For a manifest's immutable field, annotate it
    /// `bindery.dev/force: "true"`.
    Rejected,
    /// A Binding reaches beyond its namespace, or a FleetSync may not use `workloadIdentity`.
    ///
    /// Fix: Set `serviceAccountName`, or move it to the controller's namespace. `workloadIdentity` also needs
    /// `--gcp-workload-identity`.
    AccessDenied,
    /// Several providers offer the resource, or one that is down may have the object's copy.
    ///
    /// Fix: Annotate the object `provider.kube-bind.io/cluster-id`, or set `defaultProvider`.
    AmbiguousProvider,
    /// The provider that an object names is unknown or draining, or the one that it is placed on has gone.
    ///
    /// Fix: Correct the annotation or `defaultProvider`, or add the provider again.
    UnknownProvider,
    /// An object names another provider than the one that it is placed on, or refers to an object on another.
    ///
    /// Fix: Restore the annotation, or delete the object and create it anew.
    PlacementChanged,
    /// An object was placed by another consumer.
    ///
    /// Fix: After a restore, set `--consumer-id`. If the object was copied by mistake, remove its
    /// `bindery.dev/` label, annotation and finalizer.
    ConsumerChanged,
    /// Another Binding has the object.
    ///
    /// Fix: Narrow one of the two.
    Overlap,
    /// A source of manifests is missing, empty or unreadable, or an expression in it fails.
    ///
    /// Fix: Mend the named file and line, or set the value.
    InvalidManifest,
    /// A claim's JSONPath or selector cannot be read, or it refers to a resource that is not bound.
    ///
    /// Fix: Correct the claim. The Binding writes nothing until then.
    InvalidClaim,
    /// A selector cannot be read, or `resourceSelector` matches too many CRDs.
    ///
    /// Fix: Mend or narrow it.
    InvalidSelector,
    /// A claim asks for an object that never crosses, belongs to another namespace, or would replace a
    /// kubeconfig.
    ///
    /// Fix: Claim something else, or use another name.
    ClaimRefused,
    /// Two claims want one object.
    ///
    /// Fix: Narrow one.
    ClaimsClash,
    /// Copies have lost their source.
    ///
    /// Fix: Restore the objects, or run `bindery prune`. If the object lives on another provider, delete the
    /// copy by hand.
    Strays,
    /// The Binding is deleted, and its copies are being removed.
    ///
    /// Fix: Wait for their finalizers, or run `bindery unbind --deletion-policy Orphan`.
    Unbinding,
    /// An Event: the Lease of `heartbeat` cannot be written.
    ///
    /// Fix: Create `heartbeat.namespace` on the provider, and grant Leases there.
    HeartbeatFailed,
    /// A FleetSync's Secret holds no service-account key.
    ///
    /// Fix: Put one in it.
    InvalidCredentials,
    /// Google could not reach a location.
    ///
    /// Fix: Wait. Its members stay.
    PartialInventory,
    /// A Secret or ConfigMap that an object refers to cannot cross.
    ///
    /// Fix: Fix the problem of the one that the message names.
    ClaimBlocked,
    /// Pruning or unbinding has waited for more than 5 minutes.
    ///
    /// Fix: Fix the blocker that the message names, or run `bindery prune --pending`. If a provider is down or
    /// forbids the removal, unbind under `Orphan`.
    RemovalBlocked,
    /// An Event: copies were released or deleted, because the Binding or a part of its spec has gone.
    ///
    /// Fix: If you did not mean that, undo the edit. Otherwise `bindery prune --released` deletes them.
    Unbound,
    /// An Event: another cluster has taken the place of a provider.
    ///
    /// Fix: Nothing.
    ClusterReplaced,
    /// Something else keeps changing a field of a copy back, or deleting the copy.
    ///
    /// Fix: Stop the field manager that the message names, or list the path in `ignoreFields`.
    Contested,
    /// A health check does not compile, gives no boolean, or is over its limits.
    ///
    /// Fix: Correct or simplify it.
    InvalidExpression,
    /// The selectors of two shards match the Binding.
    ///
    /// Fix: Change one `--shard-selector`.
    ShardOverlap,
    /// A Flux source is missing or not ready, or its artifact cannot be fetched.
    ///
    /// Fix: Run `flux get sources all`. For a timeout, apply `config/flux`.
    SourceNotReady,
    /// A new revision waits for a Binding in `dependsOn`, or those form a cycle.
    ///
    /// Fix: Look at the Binding that the message names.
    DependencyNotReady,
    /// A path in `references` cannot be read, or leads to a resource that is not bound.
    ///
    /// Fix: Correct it.
    InvalidReference,
    /// A provider refuses the dry run of a new revision. Nothing was written.
    ///
    /// Fix: Mend the manifest or the policy, or run `bindery rollout skip`.
    PreflightFailed,
    /// An Event: a dry run could not be made, and the roll-out goes on.
    ///
    /// Fix: Look at the provider before its turn comes.
    PreflightIncomplete,
    /// The selector of a stage matches no provider that an earlier stage has left.
    ///
    /// Fix: Label a kubeconfig Secret, or mend the selector.
    EmptyStage,
    /// A stage waits for a person.
    ///
    /// Fix: Run `bindery rollout approve`.
    AwaitingApproval,
    /// A revision has failed, and providers may still have it.
    ///
    /// Fix: Change the sources, or run `bindery rollout retry` or `undo`.
    RolloutFailed,
    /// A revision has failed or was undone, and providers have the one before.
    ///
    /// Fix: Change the sources, or run `bindery rollout retry`.
    RolledBack,
    /// An Event: the roll-out of a revision has begun.
    ///
    /// Fix: Nothing.
    RolloutStarted,
    /// An Event: a stage has opened.
    ///
    /// Fix: Nothing.
    StageStarted,
    /// An Event: every provider of a stage has its result, and the soak has begun.
    ///
    /// Fix: Nothing.
    SoakStarted,
    /// An Event: a stage has passed, or a person has skipped it.
    ///
    /// Fix: Nothing.
    StagePassed,
    /// An Event: every stage has passed.
    ///
    /// Fix: Nothing.
    RolloutCompleted,
}

impl Reason {
    /// Whether retrying is futile until a person changes something: kstatus calls that `Stalled`.
    ///
    /// Missing Secrets, rights and CRDs are not among these. GitOps tools create them in any order.
    pub fn stalls(self) -> bool {
        matches!(
            self,
            Self::Failed
                | Self::InvalidKubeconfig
                | Self::UnsafeKubeconfig
                | Self::ClusterChanged
                | Self::ProviderIsConsumer
                | Self::ForeignCRD
                | Self::SchemaMismatch
                | Self::Conflict
                | Self::AccessDenied
                | Self::PlacementChanged
                | Self::ConsumerChanged
                | Self::InvalidClaim
                | Self::InvalidReference
                | Self::InvalidSelector
                | Self::InvalidExpression
                | Self::ClaimRefused
                | Self::InvalidCredentials
                | Self::RemovalBlocked
                | Self::RolloutFailed
                | Self::RolledBack
        )
    }
}
