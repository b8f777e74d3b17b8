# Two nodes with 8 GPUs each, under Kubeflow's MPI Operator. Set the image, the claim, which must be
# ReadWriteMany, and the arguments.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: weft
spec:
  slotsPerWorker: 8
  sshAuthMountPath: /home/weft/.ssh
  launcherCreationPolicy: WaitForWorkersReady
  runPolicy:
    cleanPodPolicy: Running
    backoffLimit: 10
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      restartPolicy: OnFailure
      template:
        spec:
          terminationGracePeriodSeconds: 120
          securityContext:
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: launcher
              image: registry.example.com/weft:0.5.0
              # Status 75 means that a worker is leaving and the run is saved. The operator would
              # count that as a failure, so this waits for the next worker and goes on. So it does,
              # ten times in a row at most, after 69 for a lost rank or over 128 for a killed one.
              # A job that has run for half an hour has saved, and starts the count anew.
              command:
                - sh
                - -c
                - |
                  ranks() { mpirun -np 16 --bind-to none -x LD_LIBRARY_PATH "$@"; }
                  lost=0
                  while :; do
                    began=$(date +%s)
                    ranks -x KUBERNETES_SERVICE_HOST weft "$@"
                    status=$?
                    [ $(($(date +%s) - began)) -lt 1800 ] || lost=0
                    if [ $status = 75 ]; then
                      lost=0
                    elif [ $status != 69 ] && [ $status -le 128 ] || [ $((lost += 1)) -gt 10 ]; then
                      exit $status
                    fi
                    until [ -e /tmp/stopping ] || { sleep 10 && ranks true; }; do :; done
                    [ ! -e /tmp/stopping ] || exit $status
                  done
                - launcher
              args:
                - train
                - --model=gpt2
                - --data=/runs/text.bin
                - --device=cuda
                - --mesh=data:2,model:8
                - --layout=batch:data,heads:model,ff:model,vocab:model
                - --out=/runs/gpt2
                - --checkpoint-every=500
                - --resume
              lifecycle:
                preStop: # As when the job is suspended. On SIGTERM, mpirun would kill the ranks.
                  exec:
                    command:
                      - sh
                      - -c
                      - touch /tmp/stopping; while pkill -USR1 -x 'mpirun|prterun'; do sleep 1; done
              securityContext:
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
              resources:
                limits: {cpu: 1, memory: 1Gi}
    Worker:
      replicas: 2
      template:
        spec:
          terminationGracePeriodSeconds: 120
          securityContext:
            runAsNonRoot: true
            fsGroup: 10001 # Lets the image's user write to the volume. OpenShift sets its own.
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: worker
              image: registry.example.com/weft:0.5.0
              command: [/usr/sbin/sshd, -D, -e, -f, /etc/ssh/weft_sshd_config]
              readinessProbe:
                tcpSocket: {port: 2222}
              lifecycle:
                preStop: # SIGTERM would reach only sshd. Ask the ranks to save, and wait for them.
                  exec:
                    command: [sh, -c, "pkill -USR1 -x weft; while pgrep -x weft; do sleep 1; done"]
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
