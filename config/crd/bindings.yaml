apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: bindings.bindery.dev
spec:
  group: bindery.dev
  names:
    categories:
    - bindery
    kind: Binding
    plural: bindings
    shortNames:
    - bind
    singular: binding
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.summary.providers
      name: Providers
      type: string
    - jsonPath: .status.summary.objects
      name: Objects
      type: string
    - jsonPath: .status.rollout.summary
      name: Rollout
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A Binding makes APIs of other clusters usable in this one, and delivers manifests to those clusters.
        properties:
          spec:
            description: Which APIs to use from which providers, and what to deliver to them.
            properties:
              admission:
                default: Warn
                description: |-
                  A webhook dry-runs each new or changed spec of a bound object on its provider, and kubectl prints the
                  provider's warnings. With Warn, a refusal is a warning too: the object is stored, and reports Rejected.
                  With Deny it is an error; do not use that if the provider refuses objects whose Secrets have yet to go
                  up. With Off, or false as YAML reads it, the provider is not asked.

                  If the provider or bindery is slow or down, the object is admitted within 2 s. It is also admitted
                  unchecked if its provider is not decided yet, lacks its namespace, or has somebody else's object of that
                  name. Deletes, writes to /scale, changes to metadata alone and bindery's own writes are never sent.
                enum:
                - Warn
                - Deny
                - 'Off'
                - false
                x-kubernetes-preserve-unknown-fields: true
              conflictPolicy:
                default: Fail
                description: |-
                  What to do about an unmarked object that stands where a copy belongs on a provider. Fail reports a
                  Conflict, and Adopt takes the object over. Another owner's object is never taken, and imports are not
                  affected.
                enum:
                - Fail
                - Adopt
                type: string
              defaultProvider:
                description: Name or ID of the provider for objects that name none.
                nullable: true
                type: string
              deletionPolicy:
                default: Protect
                description: |-
                  Protect deletes a copy only when its source is removed. Delete also deletes copies at unbind, pruned
                  volumes, and strays that are younger than the Binding. Orphan never deletes a bound copy.
                enum:
                - Protect
                - Delete
                - Orphan
                type: string
              dependsOn:
                description: |-
                  Bindings in this namespace that must have applied their newest sources on a cluster, and be healthy
                  there, before that cluster gets a new revision of the manifests. One that lacks the cluster, or has no
                  manifests, must be Ready.

                  Meanwhile this Binding reports DependencyNotReady, as it does for a cycle, and repairs drift against the
                  revision that the cluster has. If both Bindings are deleted, this one's objects go first.
                items:
                  description: An object in the same namespace.
                  properties:
                    name:
                      description: Its name.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 32
                type: array
              events:
                default: true
                description: |-
                  Show the providers' Events on bound and mirrored objects. A restart repeats none, and this cluster's own
                  TTL removes them.

                  This needs list and watch on Events in the provider's namespace. For cluster-scoped objects that is the
                  namespace default, which bindery export does not grant. Without the right, all else works. Messages are
                  cut to one line of 900 bytes. Each provider may send 300 Events at once and then 5 a second; the rest
                  are dropped.
                type: boolean
              healthChecks:
                description: |-
                  What ready means for a resource, in place of the built-in rules: either a condition, or CEL expressions.

                  An expression may have 1,024 bytes, and all of a Binding's 32 KiB. It may take 10,000 iterations and 0.5
                  s; after an overrun, it rests for a minute. It may use CEL's standard functions and macros, with matches
                  at most 4 times, and none of Kubernetes' extensions. One that does not compile, gives no boolean or
                  passes a limit makes Ready false with InvalidExpression, even without wait. Objects go on being synced.
                items:
                  description: What ready means for one resource.
                  properties:
                    condition:
                      description: The type of a condition that must be present, True, and not about an older generation.
                      minLength: 1
                      type: string
                    failed:
                      description: A CEL expression that is true when it has failed. If it reads a missing field, the copy has not failed.
                      nullable: true
                      type: string
                    ready:
                      description: |-
                        A CEL expression over the object's top-level fields, which is true when it is ready. If it reads a
                        missing field, the copy is in progress. No expression runs while status.observedGeneration is out of
                        date.
                      nullable: true
                      type: string
                    resource:
                      description: As plural.group, or the plural alone in the core group.
                      type: string
                  required:
                  - resource
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of condition and ready
                    rule: has(self.condition) != has(self.ready)
                  - message: failed goes with ready; write the condition as an expression in ready
                    rule: has(self.ready) || !has(self.failed)
                type: array
                x-kubernetes-list-map-keys:
                - resource
                x-kubernetes-list-type: map
              heartbeat:
                description: |-
                  Keep a Lease on each provider that names this cluster and Binding, for bindery consumers. It is renewed
                  every poll window, counts as silent after three windows, and goes at unbind. Keep it out of a namespace
                  where an operator elects its leader.
                nullable: true
                properties:
                  namespace:
                    description: An existing namespace on each provider.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                required:
                - namespace
                type: object
              ignoreFields:
                description: |-
                  Fields of copies that something else manages, such as the replicas of an autoscaler. They are sent when
                  a copy is created. After that their live value stays, also through edits of the source.

                  If a resource here or in healthChecks matches no object, the message of Ready says so.
                items:
                  description: Fields that are sent when a copy is created, and then left to others.
                  properties:
                    name:
                      description: Only the objects of this name.
                      nullable: true
                      type: string
                    namespace:
                      description: 'Only the objects in this namespace: for a manifest, the provider''s.'
                      nullable: true
                      type: string
                    paths:
                      description: JSON Pointers, such as /spec/replicas. Write ~1 for a / in a key. A * stands for every item or key.
                      items:
                        maxLength: 512
                        type: string
                      maxItems: 32
                      minItems: 1
                      type: array
                      x-kubernetes-validations:
                      - message: write each path as a JSON Pointer, such as /spec/replicas
                        rule: self.all(path, path.startsWith('/') && !path.endsWith('/'))
                    resource:
                      description: As plural.group, or the plural alone in the core group.
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: write the resource as <plural>.<group>, such as deployments.apps
                        rule: self.matches('^[a-z0-9][-a-z0-9.]*$')
                  required:
                  - paths
                  - resource
                  type: object
                maxItems: 256
                type: array
              interval:
                default: 10m
                description: How often everything is compared, less up to 10% of jitter. Changes do not wait for it.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: write a duration of at least 1s in whole h, m, s or ms, such as 30s or 1h30m
                  rule: self.matches('^([0-9]{1,6}(ms|s|m|h))+$') && duration(self) >= duration('1s')
              kubeconfigSecretRef:
                description: |-
                  The one provider: a Secret in this namespace that holds its kubeconfig. The provider is named after the
                  Secret.

                  Set exactly one of kubeconfigSecretRef, providers and providerSelector. Changing from one to another
                  loses nothing.
                nullable: true
                properties:
                  context:
                    description: 'Default: the current context, else the only one.'
                    nullable: true
                    type: string
                  key:
                    description: 'Default: kubeconfig, value, value.yaml or config, else the only key.'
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
              manifests:
                description: |-
                  The ConfigMaps, Secrets and Flux sources in this namespace that hold manifests for every provider.

                  If one source is missing, unreadable or without any object, nothing new is applied or pruned. All
                  sources together may unpack to 32 MiB and 20,000 objects. One document may have about 250,000 lines and
                  110 levels, and the anchors of one file may copy 48 MiB.
                items:
                  description: One source of manifests.
                  properties:
                    configMapRef:
                      description: A ConfigMap in this namespace. Each key is a file, and one that ends in .gz is gzip.
                      nullable: true
                      properties:
                        name:
                          description: Its name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          type: string
                      required:
                      - name
                      type: object
                    secretRef:
                      description: A Secret in this namespace, likewise.
                      nullable: true
                      properties:
                        name:
                          description: Its name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          type: string
                      required:
                      - name
                      type: object
                    sourceRef:
                      description: |-
                        A Flux source in this namespace, from Flux 2.6 or later. It is read as the Binding's account.

                        Its artifact must lie under that source's own path on an allowed host, and match its digest. Redirects
                        are not followed. It may have 64 MiB, and 512 MiB unpacked, and must arrive within timeout. Each
                        artifact is downloaded once, and then stored. If the source is missing or not ready, or its artifact
                        cannot be fetched, the Binding reports SourceNotReady: providers keep their revision, with drift
                        repaired, and nothing is pruned.
                      nullable: true
                      properties:
                        kind:
                          description: Its kind.
                          enum:
                          - GitRepository
                          - OCIRepository
                          - Bucket
                          type: string
                        name:
                          description: Its name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          type: string
                        path:
                          description: |-
                            Every .yaml, .yml and .json file under this path is read. Default: the root. A kustomization.yaml or
                            Chart.yaml there is InvalidManifest, and the message gives the command that renders it.
                          maxLength: 1024
                          type: string
                      required:
                      - kind
                      - name
                      type: object
                    substitute:
                      description: |-
                        Replace each ${{ expression }} with its value, by CEL over values and provider. That has name, id, and
                        the labels and annotations of its Secret, without the annotations of bindery, kubectl, kapp and Rancher.
                        A Binding may have 1,000 different expressions.

                        A string that is one whole expression takes the value's type, so write string(values.replicas) where
                        Kubernetes wants text. A value is never parsed as YAML. Write $${{ for a literal ${{.

                        If an expression fails, that provider alone reports InvalidManifest, and nothing is applied or pruned
                        there. A manifest that reads an annotation is treated as a Secret in messages and diffs. If a change to
                        a provider's labels gives an object another name, the old object is released, not pruned.
                      type: boolean
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of configMapRef, secretRef and sourceRef
                    rule: '[has(self.configMapRef), has(self.secretRef), has(self.sourceRef)].filter(set, set).size() == 1'
                maxItems: 256
                type: array
              mapping:
                default:
                  clusterScopedName: '{name}'
                  namespace: '{namespace}'
                description: |-
                  Where copies go on a provider. Immutable.

                  A namespace over 63 characters, or a name over 253, is cut and gets a hash. A namespaced copy keeps its
                  name. If two objects map to one place, the first has it and the other reports Conflict. Names inside a
                  spec are rewritten only if resources lists them under references.
                properties:
                  clusterScopedName:
                    default: '{name}'
                    description: The name of a cluster-scoped copy. It must hold {name}, and may hold {consumer}.
                    maxLength: 128
                    type: string
                    x-kubernetes-validations:
                    - message: use {name}, with lower-case letters, digits, dashes, dots and {consumer} around it
                      rule: self.matches('^([a-z0-9.-]|[{]name[}]|[{]consumer[}])+$') && self.contains('{name}')
                  namespace:
                    default: '{namespace}'
                    description: |-
                      The namespace of a copy. It may hold {namespace}, and {consumer}: the first 8 hex digits of the SHA-256
                      of this cluster's ID, which lets consumers share a provider. Without {namespace}, all copies gather in
                      one.
                    maxLength: 128
                    type: string
                    x-kubernetes-validations:
                    - message: use lower-case letters, digits, inner dashes, {namespace} and {consumer}
                      rule: self.matches('^([a-z0-9-]|[{]namespace[}]|[{]consumer[}])+$') && !self.startsWith('-') && !self.endsWith('-')
                type: object
              namespaceSelector:
                description: |-
                  The namespaces that are covered. Unset: this one. Empty: all. It needs serviceAccountName, or a Binding
                  in the controller's namespace; otherwise the Binding reports AccessDenied, and covers none.

                  When a namespace stops matching, its placed objects are still served, and no new ones are taken. Copies
                  that claims by names or selector made for it stay, without updates, while it has objects on their
                  provider. After the last object they are unbound, by the next sweep at the latest.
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
              permissionClaims:
                description: |-
                  Secrets and ConfigMaps that cross with the objects. A provider cannot add any claim.

                  A copy keeps its name, in the mapped namespace. Of its content, only data, binaryData, type and
                  immutable cross. An immutable copy is re-created when its source is. An export goes up before the object
                  that refers to it. A source that does not exist is no error, and crosses when it appears. Sources get no
                  finalizer.

                  Copies by names or selector stay as they are, and are not counted, while the Binding's account cannot
                  list their namespace, or namespaceSelector reports AccessDenied.
                items:
                  description: 'Secrets or ConfigMaps that cross: those that names, selector or references pick.'
                  properties:
                    direction:
                      description: ToProvider or FromProvider.
                      enum:
                      - ToProvider
                      - FromProvider
                      type: string
                    keys:
                      description: |-
                        Only these keys cross. Default: all. A Secret that loses a key becomes Opaque. If several claims pick
                        one object, the keys of all cross. This hides nothing from someone who can read the kubeconfig, since
                        RBAC gives its account the whole Secret.
                      items:
                        type: string
                      type: array
                    names:
                      description: These objects, in every covered namespace and for every provider.
                      items:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                      maxItems: 256
                      type: array
                    references:
                      description: |-
                        Objects that bound objects name, in their namespace and for their provider, while their copy is ours or
                        about to be. For a cluster-scoped object, that is the Binding's namespace.
                      items:
                        description: A place in bound objects that holds the names of claimed objects.
                        properties:
                          jsonPath:
                            description: |-
                              A path in kubectl's dialect, with or without braces, such as .spec.secretName. Wildcards, indexes,
                              slices and filters work, and a backslash escapes a dot in a key.

                              It yields up to 1,000 names. A missing field yields none, and neither does a value that is no valid
                              name. Of metadata it sees the name, namespace, labels and annotations. For ToProvider it does not see
                              status, so a provider cannot choose what it is sent. For FromProvider, a path into status lets the
                              provider choose the names.
                            maxLength: 1024
                            minLength: 1
                            type: string
                          resource:
                            description: |-
                              The bound resource, as plural.group. If the Binding does not bind it, it reports InvalidClaim and writes
                              nothing.
                            type: string
                          suffix:
                            description: Appended to each name that the path yields.
                            type: string
                        required:
                        - jsonPath
                        - resource
                        type: object
                      maxItems: 64
                      type: array
                    resource:
                      description: secrets or configmaps.
                      enum:
                      - secrets
                      - configmaps
                      type: string
                    selector:
                      description: Objects with these labels, in every covered namespace and for every provider.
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
                  required:
                  - direction
                  - resource
                  type: object
                  x-kubernetes-validations:
                  - message: a claim needs at least one of names, selector and references
                    rule: has(self.names) && size(self.names) > 0 || has(self.selector) || has(self.references) && size(self.references) > 0
                maxItems: 64
                type: array
              providerSelector:
                description: |-
                  Every Secret in this namespace with these labels is a provider, named after the Secret.

                  Such a provider has no pinned ID: if its Secret leads to another cluster, that is a new provider, and
                  objects placed on the old one report UnknownProvider. Imported Secrets are never selected.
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
              providers:
                description: Several providers, by name.
                items:
                  description: One of several providers.
                  properties:
                    clusterID:
                      description: The UID of its kube-system namespace. It is verified, and stands in where that cannot be read.
                      maxLength: 63
                      nullable: true
                      pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                      type: string
                    kubeconfigSecretRef:
                      description: Its kubeconfig.
                      properties:
                        context:
                          description: 'Default: the current context, else the only one.'
                          nullable: true
                          type: string
                        key:
                          description: 'Default: kubeconfig, value, value.yaml or config, else the only key.'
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
                    name:
                      description: What objects and status call it. Renaming it changes nothing else.
                      maxLength: 253
                      minLength: 1
                      type: string
                  required:
                  - kubeconfigSecretRef
                  - name
                  type: object
                maxItems: 512
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              resourceSelector:
                description: |-
                  Also bind every CRD on a provider that has these labels, up to 256. When a CRD stops matching, its
                  placed objects are still served, and no new ones are taken.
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
              resources:
                description: |-
                  The providers' CRDs to bind.

                  CRDs in Kubernetes' built-in groups and in bindery.dev cannot be bound. Do not run the resource's
                  operator in this cluster too, since both would act on the objects.
                items:
                  description: A CRD to bind.
                  properties:
                    mirror:
                      description: |-
                        Bring the provider's objects down with their status, up to 10,000 from each provider, and send none up.

                        A local change to a field that came down is undone, and a mirror goes when its original or its bound
                        owner does. A local object of that name is a Conflict, and is never replaced. If two providers or
                        Bindings mirror one name, the first keeps it. Mirrors do not count for Healthy. Owner references do not
                        come down: the annotation bindery.dev/owned-by names the owner.

                        At unbind, mirrors are released or deleted as imports are. A released mirror never goes up, even if its
                        resource is then bound. If a bound resource becomes a mirrored one, its copies are released under every
                        policy, and the local objects stay. A claim may import what a mirror refers to. It may not export that,
                        since the provider would choose what it is sent.
                      nullable: true
                      properties:
                        children:
                          description: |-
                            Those whose owner references lead to a copy of this Binding, directly or through other mirrored
                            children. Each step is checked by its UID. A child lands in its owner's namespace.
                          type: boolean
                        selector:
                          description: |-
                            Those with these labels. For a namespaced resource, each namespace needs one of its own on the provider.
                            A cluster-scoped mirror keeps its name, and needs serviceAccountName or the controller's namespace.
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
                      - message: 'set children: true, or a selector'
                        rule: has(self.children) && self.children || has(self.selector)
                    name:
                      description: The name of the CRD, as plural.group.
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: write the name of a CRD as <plural>.<group>, such as clusters.postgresql.cnpg.io
                        rule: self.matches('^[a-z0-9-]+([.][a-z0-9-]+){2,}$')
                    references:
                      description: |-
                        Fields that name other bound objects, up to 100 in one object.

                        If a field names a bound object of this Binding, its name and namespace are rewritten by mapping. The
                        referrer is placed on the same provider, even one that drains, and goes up after that object. If it is
                        already on another provider, it reports PlacementChanged and is not updated. Objects that name each
                        other go up in any order.

                        Any other name is left as written, and means the provider's own object. So create an issuer before its
                        certificates. A copy keeps a rewritten name when the object that it names is deleted, until the copy
                        itself has to be created again.
                      items:
                        description: A field that names another object.
                        properties:
                          jsonPath:
                            description: |-
                              A path, as in a claim. It yields a name, or an object with name and perhaps kind, group and namespace.
                              One with another kind or group is skipped. Without a kind, it means the first entry that has this path.
                            maxLength: 1024
                            minLength: 1
                            type: string
                          to:
                            description: The resource that it names, as plural.group.
                            maxLength: 253
                            type: string
                        required:
                        - jsonPath
                        - to
                        type: object
                      maxItems: 32
                      type: array
                    schema:
                      default: Follow
                      description: |-
                        How this cluster's CRD follows the provider's.

                        Follow installs it, and takes every change that loses nothing. While objects exist, it holds back a
                        change that removes or retypes a field, or gives a default to a path that a claim reads
                        (SchemaMismatch). Force takes every change, so a removed field loses its stored values for good. With
                        External, someone else installs it. A CRD that bindery did not install is never changed (ForeignCRD),
                        nor is a CRD's scope or kind.

                        If the provider's CRD has a conversion webhook, this cluster serves only the version that is synced,
                        without the webhook. Versions that were stored earlier stay, unserved. A field of the CRD that this
                        cluster's Kubernetes lacks, such as selectableFields, is left out.

                        Bindings share a CRD. The one in its annotation bindery.dev/defined-by defines it, from the first of its
                        providers that offers it; when that one goes, another takes over. For any other provider, SchemaMismatch
                        names the paths that differ. It still takes new objects, unless defaults differ. An object with a field
                        that it lacks is Rejected, so no field is dropped silently.
                      enum:
                      - Follow
                      - Force
                      - External
                      type: string
                    version:
                      description: 'The version to sync. Default: the storage version.'
                      nullable: true
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: 'nothing of a mirrored resource goes up, so it has no references: remove one of the two'
                    rule: '!has(self.mirror) || !has(self.references)'
                maxItems: 256
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              rollout:
                description: |-
                  Deliver each new revision of the manifests in stages. Unset: to every provider at once.

                  Only the manifests, substitute and values are staged. Any other edit takes effect everywhere at once,
                  and so does removing rollout.

                  Until its turn, a provider keeps its revision, with drift repaired. One that joins gets the new revision
                  if its stage has passed, else the last completed one, and takes no turn in a soak that has begun. One
                  that leaves stops nothing. One that is waiting never moves into a stage that has passed. If its labels
                  change its values, it is rendered again at once, at the revision that it has.

                  A newer revision starts at the first stage, and no soak or approval carries over. After a restart, the
                  roll-out goes on from status.rollout, timers included. A Binding that is restored without status starts
                  at the first stage, with no revision to return to.
                nullable: true
                properties:
                  deadline:
                    default: 10m
                    description: |-
                      How long one provider may take to become healthy. The time does not run while it waits for dependsOn,
                      and it keeps its turn meanwhile.

                      A provider that is unreachable before its write takes nobody's turn. After the deadline it is skipped
                      and named, and it catches up when it returns. One that goes dark after its write fails at the deadline.
                      A stage in which no provider has succeeded does not pass.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: write a duration of at least 1s in whole h, m, s or ms, such as 30s or 1h30m
                      rule: self.matches('^([0-9]{1,6}(ms|s|m|h))+$') && duration(self) >= duration('1s')
                  historyLimit:
                    default: 5
                    description: How many completed revisions are kept, the present one among them.
                    format: int32
                    maximum: 20
                    minimum: 1
                    type: integer
                  onFailure:
                    default: Rollback
                    description: 'What becomes of the providers that have a revision when it fails: Rollback or Halt.'
                    enum:
                    - Rollback
                    - Halt
                    type: string
                  stages:
                    description: They run in order. A provider is in the first that matches it, or else in a last one that is called rest.
                    items:
                      description: Providers that get a revision together.
                      properties:
                        approval:
                          description: |-
                            Wait, before it starts, for bindery rollout approve, or the annotation bindery.dev/approve with the
                            value stage@revision.
                          type: boolean
                        maxFailures:
                          default: 0
                          description: How many of them may fail before the revision has failed.
                          format: int32
                          minimum: 0
                          type: integer
                        maxParallel:
                          description: 'How many of them are in progress at a time: a count, or a share such as 25%, rounded up. Default: all.'
                          nullable: true
                          pattern: ^(100|[1-9][0-9]?)%$
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: write a count of at least 1 without quotes, or a share from 1% to 100%
                            rule: 'type(self) == int ? self >= 1 && self <= 1000000 : self == ''100%'' || self != ''0%'' && size(self) < 4 && self.endsWith(''%'')'
                        name:
                          description: What status and approvals call it.
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        providerSelector:
                          description: 'The providers whose kubeconfig Secret has these labels. Unset: all that are left.'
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
                        soak:
                          description: |-
                            How long they must stay healthy, from when the last has its result. A failure during the soak counts. A
                            provider that is in progress again at its end is waited for, up to the deadline.
                          maxLength: 32
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: write a duration of at least 1s in whole h, m, s or ms, such as 30s or 1h30m
                            rule: self.matches('^([0-9]{1,6}(ms|s|m|h))+$') && duration(self) >= duration('1s')
                      required:
                      - name
                      type: object
                    maxItems: 16
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                    x-kubernetes-validations:
                    - message: a stage without a providerSelector takes all the rest, so it must be the last
                      rule: self.all(it, it.name == self[size(self) - 1].name || has(it.providerSelector) && (has(it.providerSelector.matchLabels) && size(it.providerSelector.matchLabels) > 0 || has(it.providerSelector.matchExpressions) && size(it.providerSelector.matchExpressions) > 0))
                    - message: 'choose another name: preflight is the dry run, and rest is the stage without a providerSelector'
                      rule: self.all(it, it.name != 'preflight' && (it.name != 'rest' || !has(it.providerSelector)))
                type: object
              serviceAccountName:
                description: The ServiceAccount in this namespace to act as, in this cluster.
                maxLength: 253
                nullable: true
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
              suspend:
                description: |-
                  Pause. Deleted objects wait too, but a deleted Binding still unbinds, and tokens still renew. The time
                  counts for no soak and no deadline.
                type: boolean
              timeout:
                default: 30s
                description: The deadline of each request.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: write a duration of at least 1s in whole h, m, s or ms, such as 30s or 1h30m
                  rule: self.matches('^([0-9]{1,6}(ms|s|m|h))+$') && duration(self) >= duration('1s')
              values:
                description: |-
                  What sources with substitute can refer to. Every entry that matches a provider applies, and later ones
                  win.
                items:
                  description: Values for some providers.
                  properties:
                    providerSelector:
                      description: 'Only the providers whose kubeconfig Secret has these labels. Unset: all.'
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
                    set:
                      description: Values of any type, by name. Each replaces an earlier one of that name as a whole.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - set
                  type: object
                maxItems: 64
                type: array
              wait:
                description: Be Ready only while every copy is healthy. Waiting has no deadline, and delays no later change.
                type: boolean
            type: object
            x-kubernetes-validations:
            - message: set exactly one of kubeconfigSecretRef, providers and providerSelector
              rule: '[has(self.kubeconfigSecretRef), has(self.providers), has(self.providerSelector)].filter(set, set).size() == 1'
            - message: 'mapping is immutable, since copies cannot move: create another Binding'
              rule: self.mapping == oldSelf.mapping
          status:
            default:
              observedGeneration: -1
            description: What the controller last saw, and what it must remember.
            nullable: true
            properties:
              allowed:
                description: 'The parts of the inventory that each provider has allowed, and so may have copies in. Unset: all of it.'
                items:
                  description: Providers that have allowed the same places.
                  properties:
                    clusterIDs:
                      description: Their IDs.
                      items:
                        type: string
                      type: array
                    places:
                      description: What they have allowed.
                      items:
                        description: Types that were allowed in the same namespaces.
                        properties:
                          namespaceIndexes:
                            description: More namespaces, as indexes into status.namespaces, such as 0-4,7.
                            type: string
                          namespaces:
                            description: As in the inventory. The empty name stands for the whole cluster.
                            items:
                              type: string
                            type: array
                          types:
                            description: Entries of the inventory, as flow/plural.group.
                            items:
                              type: string
                            type: array
                        required:
                        - types
                        type: object
                      type: array
                  required:
                  - clusterIDs
                  - places
                  type: object
                nullable: true
                type: array
              clashes:
                description: The first 20 objects that this Binding claims and another claim has.
                items:
                  description: An object that this Binding claims and another claim has.
                  properties:
                    binding:
                      description: The Binding that has it, as namespace/name. It is this one when two of its providers clash.
                      type: string
                    object:
                      description: The object.
                      type: string
                  required:
                  - binding
                  - object
                  type: object
                type: array
              conditions:
                description: Ready, and the conditions that it is made of.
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
              consumerID:
                description: The ID of this cluster, as the markers on copies have it.
                nullable: true
                type: string
              defaultServiceAccount:
                description: The account that the controller acts as if the spec names none.
                nullable: true
                type: string
              formerJobs:
                description: The Jobs with a TTL that have run on clusters which are not providers now.
                items:
                  description: Clusters on which the same Jobs have run.
                  properties:
                    clusterIDs:
                      description: Their IDs.
                      items:
                        type: string
                      type: array
                    jobs:
                      additionalProperties:
                        type: string
                      description: As in providers.
                      type: object
                  required:
                  - clusterIDs
                  - jobs
                  type: object
                type: array
              inventory:
                description: The types that may have copies. Each is recorded before its first write, so that none is lost.
                items:
                  description: A type that may have copies.
                  properties:
                    flow:
                      description: Manifest, Bound, Export, Import or Mirror.
                      enum:
                      - Manifest
                      - Bound
                      - Export
                      - Import
                      - Mirror
                      type: string
                    group:
                      description: The API group.
                      type: string
                    kind:
                      description: The kind.
                      type: string
                    namespaceIndexes:
                      description: More namespaces, as indexes into status.namespaces, such as 0-4,7.
                      type: string
                    namespaced:
                      description: Whether its objects have a namespace.
                      type: boolean
                    namespaces:
                      description: The namespaces in this cluster that were covered; for manifests, those on the providers.
                      items:
                        type: string
                      type: array
                    plural:
                      description: The name of the resource.
                      type: string
                    selected:
                      description: Whether resourceSelector bound it. It then stays bound when its labels change.
                      type: boolean
                    version:
                      description: The version that was last used.
                      type: string
                  required:
                  - flow
                  - kind
                  - namespaced
                  - plural
                  - version
                  type: object
                type: array
              lastHandledReconcileAt:
                description: The value of the annotation bindery.dev/requested-at, once its sweep has ended.
                nullable: true
                type: string
              namespaces:
                description: In a status with very many namespaces, each of them once. The Rust type puts them back in their places.
                items:
                  type: string
                type: array
              objects:
                description: Counts of bound, claimed and delivered objects. One that goes to several providers counts once for each.
                nullable: true
                properties:
                  healthy:
                    description: Those whose copy is up to date and ready.
                    format: int64
                    type: integer
                  synced:
                    description: Those whose copy is up to date.
                    format: int64
                    type: integer
                  total:
                    description: All that should have a copy.
                    format: int64
                    type: integer
                required:
                - healthy
                - synced
                - total
                type: object
              observedGeneration:
                default: -1
                description: The generation of the spec that this status is about.
                format: int64
                type: integer
              orphanedOn:
                description: Former providers, up to 100, on which Orphan has left copies that it could not reach.
                items:
                  type: string
                type: array
              otherShard:
                description: The value of the annotation bindery.dev/other-shard, once the shard that serves it has seen that.
                nullable: true
                type: string
              pendingSince:
                description: Since when something has been waiting to be pruned or unbound.
                format: date-time
                nullable: true
                type: string
              problems:
                description: The first 20 problems, in a stable order.
                items:
                  description: An object, or a whole resource, in trouble.
                  properties:
                    message:
                      description: What is wrong, and what to do.
                      type: string
                    name:
                      description: The name of the object.
                      type: string
                    namespace:
                      description: The namespace of the object.
                      type: string
                    provider:
                      description: The name of its provider.
                      type: string
                    reason:
                      description: A reason, as in conditions.
                      type: string
                    resource:
                      description: As plural.group.
                      type: string
                  required:
                  - message
                  - reason
                  type: object
                type: array
              providers:
                description: The providers, with those that have left the spec and still hold copies.
                items:
                  description: One provider.
                  properties:
                    attemptedRevision:
                      description: A later revision that it has been given, and does not have in full.
                      nullable: true
                      type: string
                    clusterID:
                      description: Its ID, pinned at first contact.
                      nullable: true
                      type: string
                    credentialsExpire:
                      description: When the token or certificate that is in use expires, if it says so.
                      format: date-time
                      nullable: true
                      type: string
                    formerIDs:
                      description: The clusters that it has replaced. Their objects are re-created on it.
                      items:
                        type: string
                      type: array
                    health:
                      description: How the manifests of one revision fare on one provider. The worst of their objects counts.
                      enum:
                      - Healthy
                      - Progressing
                      - Failed
                      - Unknown
                      nullable: true
                      type: string
                    jobs:
                      additionalProperties:
                        type: string
                      description: The digest of each Job with a TTL that was created there, by namespace/name. :failed follows if it has failed.
                      type: object
                    kubeconfigSecretRef:
                      description: Its kubeconfig.
                      properties:
                        context:
                          description: 'Default: the current context, else the only one.'
                          nullable: true
                          type: string
                        key:
                          description: 'Default: kubeconfig, value, value.yaml or config, else the only key.'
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
                    message:
                      description: Why it fails, and what to do.
                      nullable: true
                      type: string
                    name:
                      description: Its name in the spec, or the name of its Secret.
                      type: string
                    reason:
                      description: Why it fails.
                      nullable: true
                      type: string
                    revision:
                      description: The last revision that was fully applied there.
                      nullable: true
                      type: string
                    selected:
                      description: Whether providerSelector found it.
                      type: boolean
                    state:
                      description: How a provider fares.
                      enum:
                      - Connected
                      - Failing
                      - Draining
                      nullable: true
                      type: string
                    unreachedOrphans:
                      description: An orphaned object was let go without reaching its copy. No stray here is deleted until none is left.
                      type: boolean
                  required:
                  - kubeconfigSecretRef
                  - name
                  type: object
                type: array
              resources:
                description: The bound resources.
                items:
                  description: One bound resource.
                  properties:
                    name:
                      description: The name of the CRD.
                      type: string
                    providers:
                      description: The names of the providers that offered it when they were last reached.
                      items:
                        type: string
                      type: array
                    unasked:
                      description: The names of the providers that could not be asked yet.
                      items:
                        type: string
                      type: array
                  required:
                  - name
                  type: object
                type: array
              revision:
                description: A digest of the newest manifests, with their substitute and values.
                nullable: true
                type: string
              rollout:
                description: The progress of spec.rollout.
                nullable: true
                properties:
                  failure:
                    description: Why the revision has failed, or was undone.
                    nullable: true
                    type: string
                  history:
                    description: The last roll-outs, the newest first.
                    items:
                      description: One roll-out.
                      properties:
                        result:
                          description: What has become of it.
                          enum:
                          - InProgress
                          - Complete
                          - Superseded
                          - Failed
                          - RolledBack
                          type: string
                        revision:
                          description: Its revision.
                          type: string
                        source:
                          description: What Flux calls that, such as a branch and a commit.
                          type: string
                        startedAt:
                          description: When it started.
                          format: date-time
                          type: string
                      required:
                      - result
                      - revision
                      - startedAt
                      type: object
                    type: array
                  lastHandledRequest:
                    description: The value of the annotation bindery.dev/rollout, once it has been acted on.
                    nullable: true
                    type: string
                  message:
                    default: ''
                    description: What it waits for, or how it has ended.
                    type: string
                  phase:
                    description: How far it is.
                    enum:
                    - Preflight
                    - PreflightFailed
                    - EmptyStage
                    - AwaitingApproval
                    - Progressing
                    - Soaking
                    - Complete
                    - RollingBack
                    - RolledBack
                    - Failed
                    type: string
                  previous:
                    description: The last revision that was completed before it, or the one that undo has returned to.
                    nullable: true
                    type: string
                  providers:
                    additionalProperties:
                      description: One provider's part in a roll-out.
                      properties:
                        alreadyUnhealthy:
                          description: Digests of the objects that were unhealthy before its turn. They do not count unless they change.
                          items:
                            type: string
                          type: array
                        hasWaited:
                          description: A stage has passed without it, so no change of labels or selectors puts it into one that has passed.
                          type: boolean
                        message:
                          description: What holds it up, or why it has failed. Only the first 20 have one.
                          nullable: true
                          type: string
                        rolledBackTo:
                          description: The revision that a rollback has returned it to. While it has that, its CRDs, Jobs and volumes are left alone.
                          nullable: true
                          type: string
                        rollingBack:
                          description: That rollback has not ended. It gets no other revision before, so that nothing is pruned which is to be released.
                          type: boolean
                        since:
                          description: Since when.
                          format: date-time
                          nullable: true
                          type: string
                        stage:
                          description: The stage in which its turn came. It stays there if its labels change.
                          nullable: true
                          type: string
                        state:
                          description: How far it is.
                          enum:
                          - Waiting
                          - Unreachable
                          - Skipped
                          - Pending
                          - Updating
                          - Succeeded
                          - Failed
                          - RollingBack
                          - RolledBack
                          type: string
                      required:
                      - state
                      type: object
                    description: The providers of which there is something to remember, by ID. One that has never answered is here by name.
                    type: object
                  reason:
                    default: ''
                    description: A reason, as in conditions.
                    type: string
                  revision:
                    description: The revision that it is about.
                    type: string
                  since:
                    description: Since when it has been in that phase.
                    format: date-time
                    nullable: true
                    type: string
                  spentApproval:
                    description: A value of the annotation bindery.dev/approve that was for an earlier roll-out of this revision.
                    nullable: true
                    type: string
                  stage:
                    description: The stage that is under way, or that has failed.
                    nullable: true
                    type: string
                  stages:
                    description: The stages, with the implied last one.
                    items:
                      description: One stage.
                      properties:
                        failed:
                          description: Those on which it has failed.
                          format: int64
                          type: integer
                        forced:
                          description: A person has passed it.
                          type: boolean
                        inProgress:
                          description: Those that are getting the revision.
                          format: int64
                          type: integer
                        name:
                          description: Its name.
                          type: string
                        passedAt:
                          description: When it passed.
                          format: date-time
                          nullable: true
                          type: string
                        skipped:
                          description: Those that could not be reached.
                          format: int64
                          type: integer
                        soakStartedAt:
                          description: When its last provider had a result.
                          format: date-time
                          nullable: true
                          type: string
                        startedAt:
                          description: When it opened.
                          format: date-time
                          nullable: true
                          type: string
                        succeeded:
                          description: Those on which it is healthy.
                          format: int64
                          type: integer
                        total:
                          description: How many providers it has.
                          format: int64
                          type: integer
                      required:
                      - failed
                      - inProgress
                      - name
                      - skipped
                      - succeeded
                      - total
                      type: object
                    type: array
                  summary:
                    default: ''
                    description: The column of kubectl get.
                    type: string
                  suspendedAt:
                    description: Since when the Binding has been suspended. That time counts for no soak and no deadline.
                    format: date-time
                    nullable: true
                    type: string
                  unfinished:
                    description: The revisions since the previous one that are not completed. A rollback deletes only what these have created.
                    items:
                      type: string
                    type: array
                required:
                - phase
                - revision
                type: object
              shard:
                description: The selector of the shard that serves it.
                type: string
              sourceRevisions:
                description: What Flux calls the artifacts in that revision.
                items:
                  description: The revision of one Flux source.
                  properties:
                    revision:
                      description: Such as a branch and a commit.
                      type: string
                    source:
                      description: As kind/name.
                      type: string
                  required:
                  - revision
                  - source
                  type: object
                type: array
              sourcesDigest:
                description: A digest of the sources as they were read for that revision. It tells other Bindings whether this status is behind.
                nullable: true
                type: string
              summary:
                description: The columns of kubectl get.
                nullable: true
                properties:
                  objects:
                    description: Synced objects out of all.
                    type: string
                  providers:
                    description: Connected providers out of all, such as 2/3.
                    type: string
                required:
                - objects
                - providers
                type: object
              unhealthy:
                description: The first 20 copies that are up to date and not ready, in a stable order.
                items:
                  description: An object, or a whole resource, in trouble.
                  properties:
                    message:
                      description: What is wrong, and what to do.
                      type: string
                    name:
                      description: The name of the object.
                      type: string
                    namespace:
                      description: The namespace of the object.
                      type: string
                    provider:
                      description: The name of its provider.
                      type: string
                    reason:
                      description: A reason, as in conditions.
                      type: string
                    resource:
                      description: As plural.group.
                      type: string
                  required:
                  - message
                  - reason
                  type: object
                type: array
            type: object
        required:
        - spec
        title: Binding
        type: object
    served: true
    storage: true
    subresources:
      status: {}
