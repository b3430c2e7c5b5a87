# The gateway's permissions, written by `schedgate init`. schedgate-jobs applies only in the
# namespaces that have a RoleBinding for it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: schedgate-inventory
rules:
  # Needed to read the cluster's capacity.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  # Needed to count usage and read exit codes.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: schedgate-jobs
rules:
  # Needed to run jobs.
  - apiGroups: ["batch"]
    resources: [jobs]
    verbs: [create, get, list, watch, patch, delete]
  # Needed to stop the pods of Spark and of a deleted Job.
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  # Needed to report the cause when a Job has no pod.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # Needed to store a job's output.
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "schedgate-inventory:system:serviceaccount:schedgate:schedgate"
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: schedgate-inventory }
subjects:
  - { kind: ServiceAccount, namespace: "schedgate", name: "schedgate" }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "schedgate-jobs:system:serviceaccount:schedgate:schedgate"
  namespace: "batch"
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: schedgate-jobs }
subjects:
  - { kind: ServiceAccount, namespace: "schedgate", name: "schedgate" }
