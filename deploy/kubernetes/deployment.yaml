apiVersion: apps/v1
kind: Deployment
metadata:
  name: chargeonce
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: chargeonce, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: chargeonce, app.kubernetes.io/component: worker}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      # Longer than CHARGEONCE_SHUTDOWN_TIMEOUT, so that the calls in flight are recorded.
      terminationGracePeriodSeconds: 100
      automountServiceAccountToken: false
      # A Service named chargeonce would otherwise add CHARGEONCE_* variables of its own.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: chargeonce
          image: chargeonce:2.0.0
          args: [run, --metrics-listen, "0.0.0.0:9464"]
          envFrom:
            - configMapRef: {name: chargeonce}
          ports:
            - {name: metrics, containerPort: 9464}
          # Migrations run before the endpoints answer.
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secrets, mountPath: /secrets, readOnly: true}
      volumes:
        - name: secrets
          secret: {secretName: chargeonce, defaultMode: 288} # 0440
