apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: blue
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: nginx:1.27
