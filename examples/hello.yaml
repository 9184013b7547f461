# Plain YAML. Order does not matter: weir applies the ConfigMap before the Deployment.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hello
  namespace: hello
spec:
  replicas: 2
  selector:
    matchLabels:
      app: hello
  template:
    metadata:
      labels:
        app: hello
    spec:
      containers:
        - name: web
          image: nginx:1.27
          volumeMounts:
            - name: page
              mountPath: /usr/share/nginx/html
      volumes:
        - name: page
          configMap:
            name: page
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: page
  namespace: hello
  annotations:
    # Fills ${CLUSTER} from --var or --vars-from.
    weir.dev/substitute: "true"
data:
  index.html: Hello from ${CLUSTER:=a cluster with no name}
---
apiVersion: v1
kind: Service
metadata:
  name: hello
  namespace: hello
spec:
  selector:
    app: hello
  ports:
    - port: 80
