# Workers for a NATS cluster that you already run with ../nats/accounts.conf. Needs KEDA; without it, drop
# autoscaler.yaml and use `kubectl scale`. Set the image and NATS_URL here, then:
#
#   kubectl create namespace scoring
#   kubectl -n scoring create secret generic scoring-worker --from-literal=password="$SCORING_WORKER_PASSWORD"
#   kubectl -n scoring create secret generic scoring-operator --from-literal=password="$SCORING_OPERATOR_PASSWORD"
#   kubectl -n scoring create secret generic scoring-http --from-literal=keys="admin:read:$(openssl rand -hex 24)"
#   kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# The URL in autoscaler.yaml has this too.
namespace: scoring
resources:
  - init.yaml
  - worker.yaml
  - autoscaler.yaml
images:
  - name: scoring-worker
    newName: registry.example.com/scoring-worker
    newTag: 0.2.0
# A generated name changes with the contents, so a new setting restarts the workers.
configMapGenerator:
  - name: scoring
    literals:
      - NATS_URL=nats://nats.nats.svc.cluster.local:4222
      - SCORING_LOG_FORMAT=json
