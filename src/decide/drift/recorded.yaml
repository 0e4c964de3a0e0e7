# What kube-apiserver 1.34 recorded. `desired` was applied, which gave our entry `applied`. Each edit is one
# patch by another manager to a fresh copy, with our entry and theirs afterwards. `drift` is the verdict to give.
- name: Deployment
  desired: {"apiVersion":"apps/v1","kind":"Deployment","metadata":{"annotations":{},"creationTimestamp":null,"finalizers":[],"name":"web","namespace":"default"},"spec":{"replicas":null,"selector":{"matchLabels":{"app":"web"}},"strategy":{},"template":{"metadata":{"creationTimestamp":null,"labels":{"app":"web"}},"spec":{"containers":[{"args":["a"],"env":[],"image":"web:1","name":"web","ports":[{"containerPort":80}],"resources":{"limits":{"cpu":"1000m"}}}],"volumes":[]}}},"status":{}}
  applied: '{"f:metadata":{"f:annotations":{}},"f:spec":{"f:replicas":{},"f:selector":{},"f:strategy":{},"f:template":{"f:metadata":{"f:creationTimestamp":{},"f:labels":{"f:app":{}}},"f:spec":{"f:containers":{"k:{\"name\":\"web\"}":{".":{},"f:args":{},"f:image":{},"f:name":{},"f:ports":{"k:{\"containerPort\":80,\"protocol\":\"TCP\"}":{".":{},"f:containerPort":{}}},"f:resources":{"f:limits":{"f:cpu":{}}}}}}}}}'
  edits:
    - edit: "scaled"
      drift: false
      ours: '{"f:metadata":{"f:annotations":{}},"f:spec":{"f:selector":{},"f:strategy":{},"f:template":{"f:metadata":{"f:creationTimestamp":{},"f:labels":{"f:app":{}}},"f:spec":{"f:containers":{"k:{\"name\":\"web\"}":{".":{},"f:args":{},"f:image":{},"f:name":{},"f:ports":{"k:{\"containerPort\":80,\"protocol\":\"TCP\"}":{".":{},"f:containerPort":{}}},"f:resources":{"f:limits":{"f:cpu":{}}}}}}}}}'
      theirs: '{"f:spec":{"f:replicas":{}}}'
    - edit: "sidecar added"
      drift: false
      ours: '{"f:metadata":{"f:annotations":{}},"f:spec":{"f:replicas":{},"f:selector":{},"f:strategy":{},"f:template":{"f:metadata":{"f:creationTimestamp":{},"f:labels":{"f:app":{}}},"f:spec":{"f:containers":{"k:{\"name\":\"web\"}":{".":{},"f:args":{},"f:image":{},"f:name":{},"f:ports":{"k:{\"containerPort\":80,\"protocol\":\"TCP\"}":{".":{},"f:containerPort":{}}},"f:resources":{"f:limits":{"f:cpu":{}}}}}}}}}'
      theirs: '{"f:spec":{"f:template":{"f:spec":{"f:containers":{"k:{\"name\":\"side\"}":{".":{},"f:image":{},"f:imagePullPolicy":{},"f:name":{},"f:resources":{},"f:terminationMessagePath":{},"f:terminationMessagePolicy":{}}}}}}}'
    - edit: "empty map taken over: annotation added"
      drift: true
      ours: '{"f:spec":{"f:replicas":{},"f:selector":{},"f:strategy":{},"f:template":{"f:metadata":{"f:creationTimestamp":{},"f:labels":{"f:app":{}}},"f:spec":{"f:containers":{"k:{\"name\":\"web\"}":{".":{},"f:args":{},"f:image":{},"f:name":{},"f:ports":{"k:{\"containerPort\":80,\"protocol\":\"TCP\"}":{".":{},"f:containerPort":{}}},"f:resources":{"f:limits":{"f:cpu":{}}}}}}}}}'
      theirs: '{"f:metadata":{"f:annotations":{".":{},"f:a":{}}}}'
    - edit: "image changed"
      drift: true
      ours: '{"f:metadata":{"f:annotations":{}},"f:spec":{"f:replicas":{},"f:selector":{},"f:strategy":{},"f:template":{"f:metadata":{"f:creationTimestamp":{},"f:labels":{"f:app":{}}},"f:spec":{"f:containers":{"k:{\"name\":\"web\"}":{".":{},"f:args":{},"f:name":{},"f:ports":{"k:{\"containerPort\":80,\"protocol\":\"TCP\"}":{".":{},"f:containerPort":{}}},"f:resources":{"f:limits":{"f:cpu":{}}}}}}}}}'
      theirs: '{"f:spec":{"f:template":{"f:spec":{"f:containers":{"k:{\"name\":\"web\"}":{"f:image":{}}}}}}}'
    - edit: "argument added"
      drift: true
      ours: '{"f:metadata":{"f:annotations":{}},"f:spec":{"f:replicas":{},"f:selector":{},"f:strategy":{},"f:template":{"f:metadata":{"f:creationTimestamp":{},"f:labels":{"f:app":{}}},"f:spec":{"f:containers":{"k:{\"name\":\"web\"}":{".":{},"f:image":{},"f:name":{},"f:ports":{"k:{\"containerPort\":80,\"protocol\":\"TCP\"}":{".":{},"f:containerPort":{}}},"f:resources":{"f:limits":{"f:cpu":{}}}}}}}}}'
      theirs: '{"f:spec":{"f:template":{"f:spec":{"f:containers":{"k:{\"name\":\"web\"}":{"f:args":{}}}}}}}'
    - edit: "only limit changed"
      drift: true
      ours: '{"f:metadata":{"f:annotations":{}},"f:spec":{"f:replicas":{},"f:selector":{},"f:strategy":{},"f:template":{"f:metadata":{"f:creationTimestamp":{},"f:labels":{"f:app":{}}},"f:spec":{"f:containers":{"k:{\"name\":\"web\"}":{".":{},"f:args":{},"f:image":{},"f:name":{},"f:ports":{"k:{\"containerPort\":80,\"protocol\":\"TCP\"}":{".":{},"f:containerPort":{}}}}}}}}}'
      theirs: '{"f:spec":{"f:template":{"f:spec":{"f:containers":{"k:{\"name\":\"web\"}":{"f:resources":{"f:limits":{"f:cpu":{}}}}}}}}}'
    - edit: "only port removed"
      drift: true
      ours: '{"f:metadata":{"f:annotations":{}},"f:spec":{"f:replicas":{},"f:selector":{},"f:strategy":{},"f:template":{"f:metadata":{"f:creationTimestamp":{},"f:labels":{"f:app":{}}},"f:spec":{"f:containers":{"k:{\"name\":\"web\"}":{".":{},"f:args":{},"f:image":{},"f:name":{},"f:resources":{"f:limits":{"f:cpu":{}}}}}}}}}'
      theirs: '{}'
- name: Service
  desired: {"apiVersion":"v1","kind":"Service","metadata":{"name":"dns","namespace":"default"},"spec":{"clusterIP":"","ports":[{"name":"tcp","port":53},{"name":"udp","port":53,"protocol":"UDP"}],"selector":{"app":"dns"}},"status":{"loadBalancer":{}}}
  applied: '{"f:spec":{"f:clusterIP":{},"f:ports":{"k:{\"port\":53,\"protocol\":\"TCP\"}":{".":{},"f:name":{},"f:port":{}},"k:{\"port\":53,\"protocol\":\"UDP\"}":{".":{},"f:name":{},"f:port":{},"f:protocol":{}}},"f:selector":{}}}'
  edits:
    - edit: "port added"
      drift: false
      ours: '{"f:spec":{"f:clusterIP":{},"f:ports":{"k:{\"port\":53,\"protocol\":\"TCP\"}":{".":{},"f:name":{},"f:port":{}},"k:{\"port\":53,\"protocol\":\"UDP\"}":{".":{},"f:name":{},"f:port":{},"f:protocol":{}}},"f:selector":{}}}'
      theirs: '{"f:spec":{"f:ports":{"k:{\"port\":54,\"protocol\":\"TCP\"}":{".":{},"f:name":{},"f:port":{},"f:protocol":{},"f:targetPort":{}}}}}'
    - edit: "port with the default protocol removed"
      drift: true
      ours: '{"f:spec":{"f:clusterIP":{},"f:ports":{"k:{\"port\":53,\"protocol\":\"UDP\"}":{".":{},"f:name":{},"f:port":{},"f:protocol":{}}},"f:selector":{}}}'
      theirs: '{}'
    - edit: "port with a stated protocol removed"
      drift: true
      ours: '{"f:spec":{"f:clusterIP":{},"f:ports":{"k:{\"port\":53,\"protocol\":\"TCP\"}":{".":{},"f:name":{},"f:port":{}}},"f:selector":{}}}'
      theirs: '{}'
    - edit: "selector extended"
      drift: true
      ours: '{"f:spec":{"f:clusterIP":{},"f:ports":{"k:{\"port\":53,\"protocol\":\"TCP\"}":{".":{},"f:name":{},"f:port":{}},"k:{\"port\":53,\"protocol\":\"UDP\"}":{".":{},"f:name":{},"f:port":{},"f:protocol":{}}}}}'
      theirs: '{"f:spec":{"f:selector":{}}}'
- name: NetworkPolicy
  desired: {"apiVersion":"networking.k8s.io/v1","kind":"NetworkPolicy","metadata":{"name":"deny","namespace":"default"},"spec":{"ingress":[],"podSelector":{}}}
  applied: '{"f:spec":{"f:ingress":{},"f:podSelector":{}}}'
  edits:
    - edit: "empty selector narrowed"
      drift: true
      ours: '{"f:spec":{"f:ingress":{}}}'
      theirs: '{"f:spec":{"f:podSelector":{}}}'
    - edit: "empty list filled"
      live: {"spec":{"ingress":[{}]}}
      drift: true
      ours: '{"f:spec":{"f:podSelector":{}}}'
      theirs: '{"f:spec":{"f:ingress":{}}}'
- name: ConfigMap
  desired: {"apiVersion":"v1","binaryData":{},"data":{".hidden":""},"kind":"ConfigMap","metadata":{"labels":{"a":"b"},"name":"settings","namespace":"default","ownerReferences":[{"apiVersion":"v1","kind":"Secret","name":"o","uid":"u"}]}}
  applied: '{"f:binaryData":{},"f:data":{"f:.hidden":{}},"f:metadata":{"f:labels":{"f:a":{}},"f:ownerReferences":{"k:{\"uid\":\"u\"}":{}}}}'
  edits:
    - edit: "key added"
      drift: false
      ours: '{"f:binaryData":{},"f:data":{"f:.hidden":{}},"f:metadata":{"f:labels":{"f:a":{}},"f:ownerReferences":{"k:{\"uid\":\"u\"}":{}}}}'
      theirs: '{"f:data":{"f:b":{}}}'
    - edit: "empty map taken over: binary key added"
      drift: true
      ours: '{"f:data":{"f:.hidden":{}},"f:metadata":{"f:labels":{"f:a":{}},"f:ownerReferences":{"k:{\"uid\":\"u\"}":{}}}}'
      theirs: '{"f:binaryData":{".":{},"f:b":{}}}'
    - edit: "only key changed"
      drift: true
      ours: '{"f:binaryData":{},"f:metadata":{"f:labels":{"f:a":{}},"f:ownerReferences":{"k:{\"uid\":\"u\"}":{}}}}'
      theirs: '{"f:data":{"f:.hidden":{}}}'
    - edit: "only label removed"
      drift: true
      ours: '{"f:binaryData":{},"f:data":{"f:.hidden":{}},"f:metadata":{"f:ownerReferences":{"k:{\"uid\":\"u\"}":{}}}}'
      theirs: '{}'
- name: bare Namespace
  desired: {"apiVersion":"v1","kind":"Namespace","metadata":{"name":"team"},"spec":{"finalizers":["kubernetes"]}}
  applied: '{"f:spec":{"f:finalizers":{}}}'
  edits: []
- name: bare ServiceAccount
  desired: {"apiVersion":"v1","kind":"ServiceAccount","metadata":{"name":"bare","namespace":"default"}}
  applied: ''
  edits: []
- name: CertificateSigningRequest
  desired: {"apiVersion":"certificates.k8s.io/v1","kind":"CertificateSigningRequest","metadata":{"labels":{"a":"b"},"name":"a"},"spec":{"request":"(shortened)","signerName":"example.com/a","usages":["client auth"]}}
  applied: '{"f:metadata":{"f:labels":{"f:a":{}}}}'
  edits: []
- name: custom resource with a schema
  desired: {"apiVersion":"example.com/v1","kind":"Typed","metadata":{"name":"a"},"spec":{"atom":{"a":"b"},"empty":{},"gone":null,"pools":{"main":{"size":"s"}},"tags":["a<b","c"],"values":{"image":{"tag":"1"}},"weights":[1.0,2.5]},"status":{"phase":"x"}}
  applied: '{"f:spec":{"f:atom":{},"f:empty":{},"f:gone":{},"f:pools":{"f:main":{".":{},"f:size":{}}},"f:tags":{"v:\"a\\u003cb\"":{},"v:\"c\"":{}},"f:values":{"f:image":{".":{},"f:tag":{}}},"f:weights":{"v:1":{},"v:2.5":{}}}}'
  edits:
    - edit: "set extended"
      drift: false
      ours: '{"f:spec":{"f:atom":{},"f:empty":{},"f:gone":{},"f:pools":{"f:main":{".":{},"f:size":{}}},"f:tags":{"v:\"a\\u003cb\"":{},"v:\"c\"":{}},"f:values":{"f:image":{".":{},"f:tag":{}}},"f:weights":{"v:1":{},"v:2.5":{}}}}'
      theirs: '{"f:spec":{"f:tags":{"v:\"d\"":{}}}}'
    - edit: "empty map filled"
      drift: false
      ours: '{"f:spec":{"f:atom":{},"f:empty":{},"f:gone":{},"f:pools":{"f:main":{".":{},"f:size":{}}},"f:tags":{"v:\"a\\u003cb\"":{},"v:\"c\"":{}},"f:values":{"f:image":{".":{},"f:tag":{}}},"f:weights":{"v:1":{},"v:2.5":{}}}}'
      theirs: '{"f:spec":{"f:empty":{"f:a":{}}}}'
    - edit: "set member removed"
      drift: true
      ours: '{"f:spec":{"f:atom":{},"f:empty":{},"f:gone":{},"f:pools":{"f:main":{".":{},"f:size":{}}},"f:tags":{"v:\"c\"":{}},"f:values":{"f:image":{".":{},"f:tag":{}}},"f:weights":{"v:1":{},"v:2.5":{}}}}'
      theirs: '{}'
    - edit: "atomic map extended"
      drift: true
      ours: '{"f:spec":{"f:empty":{},"f:gone":{},"f:pools":{"f:main":{".":{},"f:size":{}}},"f:tags":{"v:\"a\\u003cb\"":{},"v:\"c\"":{}},"f:values":{"f:image":{".":{},"f:tag":{}}},"f:weights":{"v:1":{},"v:2.5":{}}}}'
      theirs: '{"f:spec":{"f:atom":{}}}'
    - edit: "only field of a map entry changed"
      drift: true
      ours: '{"f:spec":{"f:atom":{},"f:empty":{},"f:gone":{},"f:pools":{"f:main":{}},"f:tags":{"v:\"a\\u003cb\"":{},"v:\"c\"":{}},"f:values":{"f:image":{".":{},"f:tag":{}}},"f:weights":{"v:1":{},"v:2.5":{}}}}'
      theirs: '{"f:spec":{"f:pools":{"f:main":{"f:size":{}}}}}'
    - edit: "only field of an unknown map changed"
      drift: true
      ours: '{"f:spec":{"f:atom":{},"f:empty":{},"f:gone":{},"f:pools":{"f:main":{".":{},"f:size":{}}},"f:tags":{"v:\"a\\u003cb\"":{},"v:\"c\"":{}},"f:values":{"f:image":{}},"f:weights":{"v:1":{},"v:2.5":{}}}}'
      theirs: '{"f:spec":{"f:values":{"f:image":{"f:tag":{}}}}}'
    - edit: "only field of an unknown map removed"
      live: {"spec":{"values":{"image":{"tag":null}}}}
      drift: true
      ours: '{"f:spec":{"f:atom":{},"f:empty":{},"f:gone":{},"f:pools":{"f:main":{".":{},"f:size":{}}},"f:tags":{"v:\"a\\u003cb\"":{},"v:\"c\"":{}},"f:values":{"f:image":{}},"f:weights":{"v:1":{},"v:2.5":{}}}}'
      theirs: '{}'
- name: custom resource without a schema
  desired: {"apiVersion":"example.com/v1","extra":{"items":[],"list":[{"a":1}],"map":{},"none":null},"kind":"Loose","metadata":{"name":"a"},"spec":{"size":"s"},"status":{"n":1,"phase":"x"}}
  applied: '{"f:extra":{".":{},"f:items":{},"f:list":{},"f:map":{},"f:none":{}},"f:spec":{".":{},"f:size":{}},"f:status":{".":{},"f:n":{},"f:phase":{}}}'
  edits:
    - edit: "field added"
      drift: false
      ours: '{"f:extra":{".":{},"f:items":{},"f:list":{},"f:map":{},"f:none":{}},"f:spec":{".":{},"f:size":{}},"f:status":{".":{},"f:n":{},"f:phase":{}}}'
      theirs: '{"f:spec":{"f:b":{}}}'
    - edit: "only field changed"
      drift: true
      ours: '{"f:extra":{".":{},"f:items":{},"f:list":{},"f:map":{},"f:none":{}},"f:spec":{},"f:status":{".":{},"f:n":{},"f:phase":{}}}'
      theirs: '{"f:spec":{"f:size":{}}}'
    - edit: "list item changed"
      drift: true
      ours: '{"f:extra":{".":{},"f:items":{},"f:map":{},"f:none":{}},"f:spec":{".":{},"f:size":{}},"f:status":{".":{},"f:n":{},"f:phase":{}}}'
      theirs: '{"f:extra":{"f:list":{}}}'
    - edit: "status changed"
      drift: true
      ours: '{"f:extra":{".":{},"f:items":{},"f:list":{},"f:map":{},"f:none":{}},"f:spec":{".":{},"f:size":{}},"f:status":{".":{},"f:n":{}}}'
      theirs: '{"f:status":{"f:phase":{}}}'
