# One node with 8 GPUs. weft starts a rank for each. Set the image, the claim and the arguments.
apiVersion: batch/v1
kind: Job
metadata:
  name: weft
spec:
  backoffLimit: 10 # For status 69, a lost rank or GPU, and for a pod that was killed.
  # The next pod waits until this one has saved and let go of the run's folder.
  podReplacementPolicy: Failed
  podFailurePolicy:
    rules:
      - action: Ignore # Stopped early with a checkpoint: start again, and do not count it.
        onExitCodes: {containerName: weft, operator: In, values: [75]}
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
      - action: FailJob # Wrong input, or a loss that is not finite: another try would not help.
        onExitCodes: {containerName: weft, operator: In, values: [1, 2]}
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001 # Lets the image's user write to the volume. OpenShift sets its own.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: weft
          image: registry.example.com/weft:0.5.0
          args:
            - train
            - --model=gpt2
            - --data=/runs/text.bin
            - --device=cuda
            - --out=/runs/gpt2
            - --checkpoint-every=500
            - --resume
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          resources:
            limits: {nvidia.com/gpu: 8, cpu: 32, memory: 128Gi}
          volumeMounts:
            - {name: runs, mountPath: /runs}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - name: runs
          persistentVolumeClaim: {claimName: weft-runs}
        - name: shm # For NCCL.
          emptyDir: {medium: Memory, sizeLimit: 2Gi}
