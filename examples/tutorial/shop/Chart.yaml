apiVersion: v2
name: shop
description: The application of docs/tutorial.md
version: 1.0.0
