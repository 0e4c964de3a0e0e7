apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: fleetsyncs.bindery.dev
spec:
  group: bindery.dev
  names:
    categories:
    - bindery
    kind: FleetSync
    plural: fleetsyncs
    singular: fleetsync
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.source
      name: Source
      type: string
    - jsonPath: .status.members
      name: Members
      type: integer
    - jsonPath: .status.usable
      name: Usable
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A FleetSync keeps a FleetMembership and a kubeconfig Secret for each cluster of an inventory.
        properties:
          spec:
            description: Which inventory of clusters to mirror.
            properties:
              clusterAPI:
                description: |-
                  Every Cluster of cluster.x-k8s.io in this namespace, in v1beta1 or v1beta2, whichever the API server
                  prefers. Write {}. Its CRD may be installed later. A member's state is the Cluster's phase, and its
                  description the annotation kubernetes.io/description.

                  A cluster is usable once its control plane is initialized. Its Secret follows the key value of the
                  Secret CLUSTER-kubeconfig. If that goes, the last copy stays and the membership says SecretNotFound. A
                  kubeconfig that Bindings refuse shows as UnsafeKubeconfig.

                  An unchanged reading writes nothing. It costs seven reads, plus one for each further page.
                nullable: true
                type: object
              gcp:
                description: |-
                  The memberships of Google Cloud fleets, reached through Connect Gateway. Set exactly one of gcp and
                  clusterAPI, and exactly one kind of credentials: there is no default chain.

                  A membership is usable in the states READY, UPDATING and SERVICE_UPDATING. DELETING and clusterMissing
                  take its Secret away. In any other state it gets no Secret, and keeps one that it has. If scopes cannot
                  be read, the project stays Synced with a message, scope labels stay as they were, and a selector that
                  mentions a scope admits no new member.

                  All members share one OAuth access token, whose only store is their Secrets. So a restart earns no new
                  one, and a fleet with no usable member earns one for each reading. It is renewed half way through its
                  life, and at once when the credentials change or Google refuses it. A renewal writes each Secret once,
                  and causes no sweep.

                  An unchanged reading writes nothing. It costs four reads in this cluster (three without a key), and two
                  requests to Google for each project, plus one for each further page.
                nullable: true
                properties:
                  credentialsSecretRef:
                    description: |-
                      A key of type service_account, as JSON, in a Secret of this namespace. Only client_email, private_key
                      and private_key_id are read; its URLs are ignored.
                    nullable: true
                    properties:
                      key:
                        description: 'Default: key.json, else the only key.'
                        nullable: true
                        type: string
                      name:
                        description: The name of the Secret.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                  federation:
                    description: 'Keyless: a ten-minute token of a ServiceAccount in this namespace is exchanged at sts.googleapis.com.'
                    nullable: true
                    properties:
                      audience:
                        description: |-
                          The workload identity pool's provider, as
                          //iam.googleapis.com/projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/PROVIDER. The
                          ServiceAccount's token has that audience with https: in front.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: write //iam.googleapis.com/projects/<number>/locations/global/workloadIdentityPools/<pool>/providers/<provider>
                          rule: self.matches('^//iam[.]googleapis[.]com/projects/[0-9]+/locations/global/workloadIdentityPools/[-a-z0-9]+/providers/[-a-z0-9]+$')
                      serviceAccountName:
                        description: The ServiceAccount in this namespace that Google trusts.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                    required:
                    - audience
                    - serviceAccountName
                    type: object
                  impersonate:
                    description: The email of a Google service account to act as, with the credentials above.
                    maxLength: 253
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: write the account's email, such as bindery@prod-fleet.iam.gserviceaccount.com
                      rule: self.matches('^[a-z0-9][-a-z0-9._]*@[-a-z0-9.]+$')
                  projectIds:
                    description: |-
                      The fleet host projects, by ID or number. All locations are read. Removing a project removes its members
                      at once, and writing it the other way renames them. One that fails does not stop the others; one that
                      hangs holds them up for 30 s at most.
                    items:
                      maxLength: 30
                      type: string
                    maxItems: 64
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: set
                  workloadIdentity:
                    description: |-
                      Use the controller's own identity. Only in the controller's namespace, and with --gcp-workload-identity.
                      Without impersonate, its token is renewed 4 minutes before its end, since the metadata server has no new
                      one earlier.
                    type: boolean
                required:
                - projectIds
                type: object
                x-kubernetes-validations:
                - message: 'set exactly one of credentialsSecretRef, federation and workloadIdentity: true'
                  rule: '[has(self.credentialsSecretRef), has(self.federation), has(self.workloadIdentity) && self.workloadIdentity].filter(set, set).size() == 1'
                - message: write each of projectIds as a project's ID or number, such as prod-fleet, without projects/
                  rule: self.projectIds.all(id, id.matches('^([a-z][-a-z0-9]*[a-z0-9]|[0-9]+)$'))
              gracePeriod:
                default: 5m
                description: |-
                  How long a member must stay missing before a full reading removes it. Its Secret is kept fresh
                  meanwhile. The time is kept in the membership, so it runs across restarts.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: write a duration of at least 1s in whole h, m, s or ms, such as 30s or 1h30m
                  rule: self.matches('^([0-9]{1,6}(ms|s|m|h))+$') && duration(self) >= duration('1s')
              interval:
                default: 1m
                description: |-
                  How often the inventory is read. Changes in this cluster do not wait for it. A failed reading removes no
                  member, and is repeated with back-off, up to a minute. A FleetSync that hangs delays no other.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: write a duration of at least 1s in whole h, m, s or ms, such as 30s or 1h30m
                  rule: self.matches('^([0-9]{1,6}(ms|s|m|h))+$') && duration(self) >= duration('1s')
              selector:
                description: 'Only members with these labels. Unset: all. A member that stops matching is removed at once.'
                nullable: true
                properties:
                  matchExpressions:
                    description: Requirements that must all hold.
                    items:
                      properties:
                        key:
                          maxLength: 317
                          pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                    maxItems: 64
                    type: array
                  matchLabels:
                    additionalProperties:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                    description: Labels that must all be present, with these values.
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: write each label key as <name> or <domain>/<name>, in letters, digits, '-', '_' and '.'
                      rule: self.all(key, key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                type: object
            type: object
            x-kubernetes-validations:
            - message: 'set exactly one of gcp and clusterAPI; for Cluster API, write clusterAPI: {}'
              rule: has(self.gcp) != has(self.clusterAPI)
          status:
            default:
              observedGeneration: -1
            description: What the controller last saw. It stays small however many members there are.
            nullable: true
            properties:
              conditions:
                description: |-
                  Ready: the whole inventory was read and mirrored, whether or not each member is usable. Stalled is
                  present while only a person can bring it back.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              lastHandledReconcileAt:
                description: The value of the annotation bindery.dev/requested-at, once the inventory has been read for it.
                nullable: true
                type: string
              members:
                description: How many memberships there are.
                format: int32
                nullable: true
                type: integer
              observedGeneration:
                default: -1
                description: The generation of the spec that this status is about.
                format: int64
                type: integer
              projects:
                description: How each Google project fares.
                items:
                  description: One project of the source.
                  properties:
                    members:
                      description: How many memberships come from it.
                      format: int32
                      type: integer
                    message:
                      description: What could not be read, and what to do.
                      nullable: true
                      type: string
                    name:
                      description: As projectIds has it.
                      type: string
                    number:
                      description: Its number, which gateway URLs hold.
                      nullable: true
                      type: string
                    reason:
                      description: Why it is not Synced.
                      nullable: true
                      type: string
                    state:
                      description: Synced, Partial or Failing.
                      enum:
                      - Synced
                      - Partial
                      - Failing
                      type: string
                  required:
                  - members
                  - name
                  - state
                  type: object
                type: array
              source:
                description: The source, as the spec calls it.
                nullable: true
                type: string
              usable:
                description: How many of them are Ready.
                format: int32
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: FleetSync
        type: object
    served: true
    storage: true
    subresources:
      status: {}
