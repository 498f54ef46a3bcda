# The same job as an idiomatic, idempotent playbook: the peer in the benchmarks.
- hosts: all
  become: true
  gather_facts: false
  tasks:
    - setup: {gather_subset: [min]}
    - copy: {dest: /etc/modules-load.d/k8s.conf, content: "overlay\nbr_netfilter\n"}
    - copy: {dest: /etc/sysctl.d/k8s.conf, content: "net.ipv4.ip_forward=1\nnet.bridge.bridge-nf-call-iptables=1\n"}
      notify: sysctl
    - replace: {path: /etc/fstab, regexp: '^([^#].*\sswap\s.*)$', replace: '# \1'}
    - command: {cmd: apt-get update, creates: /usr/bin/containerd}
    - apt: {name: [containerd, runc, containernetworking-plugins, iptables, conntrack, socat], install_recommends: false}
    - file: {path: "{{ item }}", state: directory}
      loop: [/etc/containerd/certs.d/registry.k8s.io, /etc/cni/net.d, /etc/kubernetes]
    - copy:
        dest: /etc/containerd/certs.d/registry.k8s.io/hosts.toml
        content: |
          [host."{{ registry_mirrors['registry.k8s.io'] }}"]
          capabilities = ["pull", "resolve"]
    - copy:
        dest: /etc/containerd/config.toml
        content: |
          version = 2
          [plugins."io.containerd.grpc.v1.cri"]
          sandbox_image = "registry.k8s.io/pause:3.10.1"
          restrict_oom_score_adj = true
          cni.bin_dir = "/usr/lib/cni"
          registry.config_path = "/etc/containerd/certs.d"
          containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"
          containerd.runtimes.runc.options.SystemdCgroup = true
      notify: containerd
    - get_url:
        url: "{{ kubernetes_download_url }}/release/v{{ kubernetes_version }}/bin/linux/amd64/{{ item }}"
        checksum: "sha256:{{ kubernetes_download_url }}/release/v{{ kubernetes_version }}/bin/linux/amd64/{{ item }}.sha256"
        dest: /usr/local/bin/{{ item }}
        mode: "0755"
      loop: [kubeadm, kubelet, kubectl]
    - copy:
        dest: /etc/systemd/system/kubelet.service
        content: |
          [Service]
          EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
          ExecStart=/usr/local/bin/kubelet --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml --node-ip={{ ansible_host }} $KUBELET_KUBEADM_ARGS
          Restart=always
          RestartSec=10
          [Install]
          WantedBy=multi-user.target
    - systemd: {name: kubelet, enabled: true}
    - copy:
        dest: /etc/cni/net.d/10-bridge.conflist
        content: '{"cniVersion":"1.0.0","name":"pods","plugins":[{"type":"bridge","isDefaultGateway":true,"ipam":{"type":"host-local","ranges":[[{"subnet":"10.244.{{ ansible_host.split(".")[3] }}.0/24"}]]}}]}'
    - meta: flush_handlers
    - systemd: {name: containerd, state: started, enabled: true}
  handlers:
    - {name: sysctl, command: sysctl -p /etc/sysctl.d/k8s.conf}
    - {name: containerd, systemd: {name: containerd, state: restarted}}

- hosts: controlplane
  become: true
  gather_facts: false
  tasks:
    - copy:
        dest: /etc/kubernetes/kubeadm.yaml
        content: |
          apiVersion: kubeadm.k8s.io/v1beta4
          kind: InitConfiguration
          localAPIEndpoint: {advertiseAddress: {{ ansible_host }}}
          ---
          apiVersion: kubeadm.k8s.io/v1beta4
          kind: ClusterConfiguration
          kubernetesVersion: v{{ kubernetes_version }}
          networking: {podSubnet: 10.244.0.0/16}
          ---
          apiVersion: kubelet.config.k8s.io/v1beta1
          kind: KubeletConfiguration
          cgroupDriver: systemd
          ---
          apiVersion: kubeproxy.config.k8s.io/v1alpha1
          kind: KubeProxyConfiguration
          conntrack: {maxPerCore: 0}
    - command: {cmd: kubeadm init --config /etc/kubernetes/kubeadm.yaml, creates: /etc/kubernetes/admin.conf}
    - fetch: {src: /etc/kubernetes/admin.conf, dest: "{{ inventory_dir }}/admin.conf", flat: true}

- hosts: workers
  become: true
  gather_facts: false
  tasks:
    - stat: {path: /etc/kubernetes/kubelet.conf}
      register: joined
    - command: kubeadm token create --print-join-command
      delegate_to: "{{ groups.controlplane[0] }}"
      register: join
      when: not joined.stat.exists
    - command: "{{ join.stdout }}"
      when: not joined.stat.exists

- hosts: controlplane
  become: true
  gather_facts: false
  tasks:
    - command: kubectl --kubeconfig /etc/kubernetes/admin.conf wait --for=condition=Ready node --all --timeout=120s
      changed_when: false
