{{- /* Like many database charts, this one keeps the password that it finds, and otherwise generates one. */ -}}
{{- $existing := lookup "v1" "Secret" .Release.Namespace "password" -}}
apiVersion: v1
kind: Secret
metadata:
  name: password
data:
  PASSWORD: {{ dig "data" "PASSWORD" (randAlphaNum 16 | b64enc) $existing }}
