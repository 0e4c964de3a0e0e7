apiVersion: apps/v1
kind: Deployment
metadata:
  name: bindery
  namespace: bindery-system
  labels:
    app.kubernetes.io/name: bindery
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: bindery
      app.kubernetes.io/instance: bindery
  template:
    metadata:
      labels:
        app.kubernetes.io/name: bindery
        app.kubernetes.io/instance: bindery
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
    spec:
      serviceAccountName: bindery
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: controller
          image: bindery:0.2.0
          args:
            - controller
            - --namespace=$(POD_NAMESPACE)
            - --listen=0.0.0.0:8080
            - --webhook-listen=0.0.0.0:9443
            # Also with one replica: a rolling update runs two for a moment.
            - --leader-elect
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
          ports:
            - name: http
              containerPort: 8080
            - name: webhook
              containerPort: 9443
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
