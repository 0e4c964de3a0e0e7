apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: fleetmemberships.bindery.dev
spec:
  group: bindery.dev
  names:
    categories:
    - bindery
    kind: FleetMembership
    plural: fleetmemberships
    singular: fleetmembership
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .spec.fleet
      name: Fleet
      type: string
    - jsonPath: .spec.name
      name: Cluster
      type: string
    - jsonPath: .spec.gcp.project
      name: Project
      priority: 1
      type: string
    - jsonPath: .spec.gcp.location
      name: Location
      priority: 1
      type: string
    - jsonPath: .spec.state
      name: State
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
        description: A FleetMembership is one cluster that a FleetSync found. A usable one owns a Secret of the same name, with the key kubeconfig.
        properties:
          spec:
            description: What the inventory says about one cluster. The controller writes it, and undoes edits.
            properties:
              description:
                description: The source's description of it.
                type: string
              fleet:
                description: The name of the FleetSync.
                type: string
              gcp:
                description: Where a Google member is registered.
                nullable: true
                properties:
                  gke:
                    description: Whether it is a GKE cluster, which the gateway serves under another path.
                    type: boolean
                  location:
                    description: global, or a region.
                    type: string
                  project:
                    description: The fleet host project, as projectIds has it.
                    type: string
                  scopes:
                    description: 'The scopes that it is bound to. Each is also a label: scope.bindery.dev/NAME, with the value true.'
                    items:
                      type: string
                    type: array
                  uniqueID:
                    description: Changes when the membership is deleted and created again.
                    type: string
                required:
                - location
                - project
                type: object
              labels:
                additionalProperties:
                  type: string
                description: |-
                  Its labels as the source has them. The membership and its Secret get them in a form that Kubernetes
                  accepts: a key or value that it would refuse is repaired, and gets a hash. Edits to either object are
                  undone, but labels and annotations that you add stay.

                  Labels under bindery.dev and kube-bind.io are never copied, since they could forge a fleet or a scope.
                  Nor are those by which a GitOps tool would prune the member: app.kubernetes.io/instance,
                  app.kubernetes.io/managed-by, and those under argocd.argoproj.io, toolkit.fluxcd.io and
                  applyset.kubernetes.io.
                type: object
              name:
                description: |-
                  What the source calls the cluster.

                  The membership and its Secret are named FLEETSYNC-CLUSTER-HASH, with dashes for all but letters and
                  digits. The first part is cut to 24 characters, and the second so that the whole fits in 63. The 10 hex
                  digits come from the FleetSync's name and the cluster's place in the inventory, so two clusters of one
                  name never collide.
                type: string
              source:
                description: The source, as the FleetSync's spec calls it.
                type: string
              state:
                description: Its state, in the source's words.
                type: string
            required:
            - fleet
            - name
            - source
            type: object
            x-kubernetes-map-type: atomic
          status:
            description: Whether a member can be used.
            nullable: true
            properties:
              conditions:
                description: |-
                  Ready: the cluster is usable, and its Secret holds a kubeconfig that Bindings accept. Whether it answers
                  shows on the Bindings. The reason is Progressing until it is usable, Failed when it is being deleted or
                  is gone, and ResourceNotFound while the inventory lacks it.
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
              missingSince:
                description: Since when the inventory has lacked it. It is removed once gracePeriod has passed.
                format: date-time
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: FleetMembership
        type: object
    served: true
    storage: true
    subresources:
      status: {}
