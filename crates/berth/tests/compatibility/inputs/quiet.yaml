# A cluster in which nothing needs attention.
{apiVersion: v1, kind: Node, metadata: {name: idle}}
