apiVersion: apps/v1
kind: Deployment
metadata:
  name: blog
  namespace: green
spec:
  replicas: 2
  selector:
    matchLabels: {app: blog}
  template:
    metadata:
      labels: {app: blog}
    spec:
      containers:
        - name: blog
          image: nginx:1.27
