# The Dask operator starts this cluster for each run, in the driver's namespace.
workers: 2  # each is a pod with one nvidia.com/gpu
wait: 3600  # seconds that the scheduler, and then all of them, may be pending
kubernetes:  # options of dask_kubernetes.operator.KubeCluster
  image: registry.example/memhorizon:0.1.0  # the driver's
  scheduler_service_type: ClusterIP
  resources:  # of the scheduler, too
    requests: {cpu: "4", memory: 16Gi}
  env:
    - {name: OMP_NUM_THREADS, value: "4"}  # Dask would set one
    - {name: MKL_NUM_THREADS, value: "4"}
