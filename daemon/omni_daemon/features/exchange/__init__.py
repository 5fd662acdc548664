"""Moving conversations into and out of omni: `import`, `export` and `open`."""
