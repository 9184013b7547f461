resources: [blue, green]
