# yaml-language-server: $schema=../dist/schema.json
# Three VMs, made with Vagrant:
#   kubebed up -i vagrant.yml
all:
  vars:
    provider: vagrant
    cluster_name: vagrant
    # vagrant_provider: libvirt
    kubernetes_version: "1.34"
    machine_cpus: 2
    machine_memory: 2048
  children:
    controlplane:
      hosts:
        cp1:
          machine_memory: 3072
    workers:
      hosts:
        w[1:2]:
      vars:
        node_labels:
          example.com/pool: test
