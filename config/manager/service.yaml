# The admission webhook. Any replica of any shard can answer.
apiVersion: v1
kind: Service
metadata:
  name: bindery-webhook
  namespace: bindery-system
  labels:
    app.kubernetes.io/name: bindery
spec:
  selector:
    app.kubernetes.io/name: bindery
  ports:
    - {name: https, port: 443, targetPort: webhook}
