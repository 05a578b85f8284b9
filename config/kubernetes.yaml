# One server. It expects an image named gangway, built from the Dockerfile, and:
#   kubectl create secret generic gangway-admin --from-file=password=FILE
#   kubectl create secret tls gangway-tls --cert=FILE --key=FILE
#   a PersistentVolumeClaim named lake, with the files to serve
apiVersion: v1
kind: Service
metadata:
  name: gangway
spec:
  selector: {app: gangway}
  ports:
    - {name: rpc, port: 31010}
    - {name: flight, port: 32010}
    - {name: metrics, port: 9464}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: gangway
spec:
  serviceName: gangway
  # Each server has its own accounts and views.
  replicas: 1
  selector:
    matchLabels: {app: gangway}
  template:
    metadata:
      labels: {app: gangway}
    spec:
      # shutdown_grace, and time for clients to read why their queries failed.
      terminationGracePeriodSeconds: 30
      securityContext: {runAsNonRoot: true, fsGroup: 10001, fsGroupChangePolicy: OnRootMismatch}
      containers:
        - name: gangway
          image: gangway:0.1.0
          env:
            - {name: GANGWAY_SOURCE, value: lake=/data}
            - {name: GANGWAY_PASSWORD_FILE, value: /secrets/admin/password}
            - {name: GANGWAY_TLS__CERTIFICATE, value: /secrets/tls/tls.crt}
            - {name: GANGWAY_TLS__KEY, value: /secrets/tls/tls.key}
            - {name: GANGWAY_LOG__FORMAT, value: json}
          ports:
            - {name: rpc, containerPort: 31010}
            - {name: flight, containerPort: 32010}
            - {name: metrics, containerPort: 9464}
          startupProbe:
            httpGet: {path: /health/ready, port: metrics}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /health/ready, port: metrics}
            periodSeconds: 5
            failureThreshold: 1
          livenessProbe:
            httpGet: {path: /health/live, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "2", memory: 8Gi}
            limits: {memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/gangway}
            - {name: lake, mountPath: /data, readOnly: true}
            - {name: admin, mountPath: /secrets/admin, readOnly: true}
            - {name: tls, mountPath: /secrets/tls, readOnly: true}
      volumes:
        - {name: lake, persistentVolumeClaim: {claimName: lake, readOnly: true}}
        - {name: admin, secret: {secretName: gangway-admin}}
        - {name: tls, secret: {secretName: gangway-tls}}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 50Gi}
