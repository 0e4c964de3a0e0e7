apiVersion: apps/v1
kind: Deployment
metadata:
  name: storefront
spec:
  replicas: 2
  selector:
    matchLabels: {app: storefront}
  template:
    metadata:
      labels: {app: storefront}
    spec:
      containers:
        - name: web
          image: docker.io/nginxinc/nginx-unprivileged:1.28
          ports:
            - {name: http, containerPort: 8080}
          envFrom:
            - configMapRef: {name: storefront}
