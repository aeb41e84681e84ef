# The labels of the pods. They are also the Deployment's selector.
labels:
  app: shop
