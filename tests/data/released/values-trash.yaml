profile: protect
config:
  trash:
    enabled: true
    atLeast: 30m
    atMost: 3d
    except: {storageClasses: ["local-*"], namespaces: ["ci-*"]}
webhook: {keepOnPrune: true}
