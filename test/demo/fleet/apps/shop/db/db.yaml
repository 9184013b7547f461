apiVersion: apps/v1
kind: Deployment
metadata:
  name: db
  namespace: blue
spec:
  replicas: 2
  selector:
    matchLabels: {app: db}
  template:
    metadata:
      labels: {app: db}
    spec:
      containers:
        - name: db
          image: postgres:17
