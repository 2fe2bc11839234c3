# Charges what is in the topic and ends: for billing runs, in place of the Deployment.
apiVersion: batch/v1
kind: Job
metadata:
  name: chargeonce-month-end
spec:
  # Starting again is safe: the ledger knows what was charged.
  backoffLimit: 10
  podFailurePolicy:
    rules:
      # An evicted worker also exits 3, and another must take its place.
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
      # 2 is a wrong setting and 3 needs a person. Another try changes neither.
      - action: FailJob
        onExitCodes: {containerName: chargeonce, operator: In, values: [2, 3]}
  template:
    metadata:
      labels: {app.kubernetes.io/name: chargeonce, app.kubernetes.io/component: month-end}
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 100
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: chargeonce
          image: chargeonce:2.0.0
          args: [run, --drain]
          envFrom:
            - configMapRef: {name: chargeonce}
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
