{{- $certificates := .Values.certificates }}
{{- $selfManaged := eq $certificates.mode "self-managed" }}
{{- if and .Values.hostNetwork (eq (int .Values.port) 10250) }}
{{- fail "with hostNetwork, set port to one that the kubelet does not use" }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "gitops-guard.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicaCount }}
  strategy:
    type: RollingUpdate
    {{- if .Values.hostNetwork }}
    # A new pod cannot start beside an old one that holds its ports, and there may be no other node.
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
    {{- else }}
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- end }}
  selector:
    matchLabels:
      {{- include "gitops-guard.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "gitops-guard.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- /* A mounted ConfigMap lags by a minute or more. A rollout can be waited for, and fails on a bad policy. */}}
        {{- $policy := dict "gitops-guard.io/config-checksum" (include "gitops-guard.config" . | sha256sum) }}
        {{- merge $policy (.Values.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "gitops-guard.fullname" . }}
      enableServiceLinks: false
      # Requests in flight get ten more seconds after the delay.
      terminationGracePeriodSeconds: {{ add .Values.shutdownDelaySeconds 15 }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- range $key, $value := dict "affinity" .Values.affinity "imagePullSecrets" .Values.image.pullSecrets "nodeSelector" .Values.nodeSelector "priorityClassName" .Values.priorityClassName "securityContext" .Values.podSecurityContext "tolerations" .Values.tolerations }}
      {{- with $value }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "gitops-guard.selectorLabels" $ | nindent 14 }}
        {{- end }}
        {{- end }}
      containers:
        - name: gitops-guard
          {{- with .Values.image }}
          image: {{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
          imagePullPolicy: {{ .pullPolicy }}
          {{- end }}
          args:
            - serve
            - "--listen=[$(POD_IP)]:{{ .Values.port }}"
            - "--metrics-listen=[$(POD_IP)]:{{ .Values.metricsPort }}"
            {{- /* A port-forward, as by doctor, arrives on loopback. */}}
            - --metrics-listen=127.0.0.1:{{ .Values.metricsPort }}
            - --config=/etc/gitops-guard/config/config.yaml
            - --webhook-configuration={{ include "gitops-guard.webhookName" . }}
            - --shutdown-delay={{ .Values.shutdownDelaySeconds }}s
            - --log-format={{ .Values.logFormat }}
            - --log-level={{ .Values.logLevel }}
            {{- if not .Values.events }}
            - --no-events
            {{- end }}
            {{- if $selfManaged }}
            - --ca-secret={{ .Release.Namespace }}/{{ include "gitops-guard.secretName" . }}
            - --tls-name={{ include "gitops-guard.host" . }}
            - --ca-lifetime={{ $certificates.selfManaged.caLifetime }}
            - --ca-overlap={{ $certificates.selfManaged.caOverlap }}
            - --leaf-lifetime={{ $certificates.selfManaged.leafLifetime }}
            {{- else }}
            - --tls-cert=/etc/gitops-guard/tls/tls.crt
            - --tls-key=/etc/gitops-guard/tls/tls.key
            {{- end }}
            {{- if and (eq $certificates.mode "files") $certificates.files.injectCA }}
            - --tls-ca=/etc/gitops-guard/tls/ca.crt
            {{- end }}
            {{- if $certificates.clientCAConfigMap }}
            - --client-ca=/etc/gitops-guard/client-ca/ca.crt
            {{- end }}
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          ports:
            - {name: webhook, containerPort: {{ .Values.port }}}
            - {name: metrics, containerPort: {{ .Values.metricsPort }}}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/gitops-guard/config, readOnly: true}
            {{- if not $selfManaged }}
            - {name: tls, mountPath: /etc/gitops-guard/tls, readOnly: true}
            {{- end }}
            {{- if $certificates.clientCAConfigMap }}
            - {name: client-ca, mountPath: /etc/gitops-guard/client-ca, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "gitops-guard.fullname" . }}}
        {{- if not $selfManaged }}
        - name: tls
          secret: {secretName: {{ include "gitops-guard.secretName" . }}}
        {{- end }}
        {{- with $certificates.clientCAConfigMap }}
        - name: client-ca
          configMap: {name: {{ . }}}
        {{- end }}
