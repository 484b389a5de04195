# All that the scaler needs in its namespace. Bind it to the user of its kubeconfig.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gridlite-scaler
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete, get, list]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, delete]
