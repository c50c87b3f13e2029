# LAVA boots the board, and dovetrace runs beside it in a container on the worker.
# Fill in the device type, the URLs and the container image. That image needs dovetrace, an agent
# for the board, ssh with a key that the board accepts, and the lab's files in /lab. Its lab.toml
# names the board as "ssh:root@board".
job_name: dovetrace-nightly
device_type: beaglebone-black
priority: medium
visibility: public

timeouts:
  job:
    hours: 5
  action:
    minutes: 10
  connections:
    # The night prints nothing while it watches.
    lava-docker-test-shell:
      hours: 5

actions:
  - deploy:
      to: tftp
      kernel:
        url: https://example.org/xenomai/zImage
        type: zimage
      dtb:
        url: https://example.org/xenomai/am335x-boneblack.dtb
      nfsrootfs:
        url: https://example.org/xenomai/rootfs.tar.gz
        compression: gz

  - boot:
      method: u-boot
      commands: nfs
      auto_login:
        login_prompt: "login:"
        username: root
      prompts:
        - "root@"

  - test:
      timeout:
        minutes: 270
      docker:
        image: example.org/lab/dovetrace
      definitions:
        - name: latency
          from: inline
          path: inline/latency.yaml
          repository:
            metadata:
              format: Lava-Test Test Definition 1.0
              name: latency
              description: Wake-up latency against its limits and its baseline
            run:
              steps:
                # The address comes from the dictionary of the device.
                - mkdir -p ~/.ssh
                - printf 'Host board\n HostName %s\n StrictHostKeyChecking accept-new\n' "$(lava-target-ip)" >>~/.ssh/config
                # A verdict is in the result lines. Only status 2 is the job's own failure.
                - dovetrace nightly /lab/lab.toml --format lava || [ $? != 2 ] || lava-test-raise "the lab could not run"
