use strum::{Display, EnumIter, EnumString, IntoStaticStr};

/// The conditions of a Binding. A FleetSync has only `Ready` and `Stalled`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumIter, IntoStaticStr)]
#[non_exhaustive]
pub enum ConditionType {
    /// The first false one of the next four. `Healthy` counts only with `wait`.
    Ready,
    /// Every provider answers, as the cluster that it should be.
    Connected,
    /// Every bound CRD is installed and agrees with its providers.
    SchemaSynced,
    /// Every object has its copy.
    Synced,
    /// Every copy is ready.
    Healthy,
    /// Present while the controller works toward `Ready`.
    Reconciling,
    /// Present while only a person can bring `Ready` back.
    Stalled,
    /// Present while two claims want one object.
    ClaimsClash,
    /// Present while copies have lost their source.
    Strays,
    /// Present while the selectors of two shards match the Binding.
    ShardOverlap,
}

/// Why a condition is what it is, or why an object is in trouble.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)] //
#[derive(Display, EnumIter, EnumString, IntoStaticStr)]
#[non_exhaustive]
pub enum Reason {
    /// All is well.
    Succeeded,
    /// Work, or a copy, is still under way.
    Progressing,
    /// A copy reports that it has failed.
    Failed,
    /// `spec.suspend` is set.
    Suspended,
    /// A Secret with credentials does not exist.
    SecretNotFound,
    /// The kubeconfig cannot be used as it is.
    InvalidKubeconfig,
    /// The kubeconfig asks for something that the controller does not allow.
    UnsafeKubeconfig,
    /// A server does not accept the credentials.
    Unauthorized,
    /// The credentials lack a right.
    Forbidden,
    /// A server does not answer, or answers with an error of its own.
    Unreachable,
    /// Another cluster answers than the one that is pinned or declared.
    ClusterChanged,
    /// Two providers are the same cluster.
    DuplicateProvider,
    /// The provider is the consumer itself.
    ProviderIsConsumer,
    /// `providerSelector` matches no Secret.
    NoProviders,
    /// No cluster offers a resource that is needed.
    ResourceNotFound,
    /// The consumer has a CRD of that name which bindery did not install.
    ForeignCRD,
    /// A provider's schema differs from the consumer's.
    SchemaMismatch,
    /// An object that is not ours stands where the copy belongs.
    Conflict,
    /// A server refuses the copy.
    Rejected,
    /// The object asks for more than its namespace may have.
    AccessDenied,
    /// Nothing says which provider an object goes to.
    AmbiguousProvider,
    /// An object names, or is placed on, a provider that the Binding does not have.
    UnknownProvider,
    /// An object names another provider than the one that it is placed on.
    PlacementChanged,
    /// An object was placed by another consumer.
    ConsumerChanged,
    /// Another Binding has the object.
    Overlap,
    /// A source of manifests is missing, empty or unreadable.
    InvalidManifest,
    /// A claim's JSONPath or selector cannot be read, or it refers to a resource that is not bound.
    InvalidClaim,
    /// A selector in the spec cannot be read.
    InvalidSelector,
    /// A claim names a Secret that never crosses.
    ClaimRefused,
    /// Two claims want one object.
    ClaimsClash,
    /// Copies have lost their source.
    Strays,
    /// The Binding is being deleted.
    Unbinding,
    /// The Lease of `heartbeat` cannot be written.
    HeartbeatFailed,
    /// A FleetSync's credentials cannot be used as they are.
    InvalidCredentials,
    /// A fleet's inventory could be read only in part.
    PartialInventory,
    /// A claimed object that a bound one refers to cannot cross.
    ClaimBlocked,
    /// Pruning or unbinding has waited for more than 5 minutes.
    RemovalBlocked,
    /// Copies were released or deleted, because the Binding or a part of its spec has gone.
    Unbound,
    /// Another cluster has taken the place of a provider.
    ClusterReplaced,
    /// Something else keeps changing a field of a copy back.
    Contested,
    /// A CEL expression does not compile, gives no boolean, or is over its limits.
    InvalidExpression,
    /// The selectors of two shards match the Binding.
    ShardOverlap,
    /// A Flux source has no artifact, or that cannot be fetched.
    SourceNotReady,
    /// A new revision waits for a Binding in `dependsOn`.
    DependencyNotReady,
    /// A path in `references` cannot be read, or leads to a resource that is not bound.
    InvalidReference,
    /// A provider refuses the dry run of a new revision.
    PreflightFailed,
    /// A dry run could not be made. The roll-out goes on.
    PreflightIncomplete,
    /// The selector of a stage matches no provider.
    EmptyStage,
    /// A stage waits for the annotation `bindery.dev/approve`.
    AwaitingApproval,
    /// A revision has failed, and providers may still have it.
    RolloutFailed,
    /// Providers have returned to the last completed revision.
    RolledBack,
    /// The roll-out of a revision has begun.
    RolloutStarted,
    /// A stage has opened.
    StageStarted,
    /// A stage has passed, or a person has skipped it.
    StagePassed,
    /// Every stage has passed.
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
