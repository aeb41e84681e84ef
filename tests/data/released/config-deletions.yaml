deletions:
  mode: protect
  appliesTo: everyone
