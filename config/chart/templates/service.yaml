apiVersion: v1
kind: Service
metadata:
  name: bindery-webhook
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: bindery
spec:
  selector:
    app.kubernetes.io/name: bindery
  ports:
    - {name: https, port: 443, targetPort: webhook}
