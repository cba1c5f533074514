name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # one test runs earlier releases
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Make room for NVIDIA's libraries
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet /opt/ghc
      - name: Allow the namespaces that some tests make
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: bash .ci/run

  # What Wine can't show: Windows' rules for files, its own shells, and conda-forge's CUDA for it.
  windows:
    runs-on: windows-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - { tf: "2.4", source: conda }
          - { tf: "2.10", source: pip }
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install --require-hashes --requirement requirements-dev.txt
      - run: python -m pip install --no-deps --no-build-isolation .
      - run: provision create --tf ${{ matrix.tf }} --source ${{ matrix.source }}
      - run: provision run python -m pip check
      - run: provision run python tests/support/scripts/train_lstm.py
      - run: provision doctor --allow-no-gpu
      - name: Activate it in Microsoft's cmd
        shell: cmd
        run: call .provision\tf-${{ matrix.tf }}\Scripts\activate.bat && python -c "import tensorflow"
      - name: Activate it in PowerShell 5.1
        shell: powershell
        run: .provision\tf-${{ matrix.tf }}\Scripts\Activate.ps1; python -c "import tensorflow"
      - name: Change it while another environment has the same DLLs loaded
        run: |
          provision create --tf ${{ matrix.tf }} --source ${{ matrix.source }} --name other
          provision run -n other python -c "import os, time, tensorflow
          open('loaded', 'w').close()
          while not os.path.exists('done'): time.sleep(1)" &
          trap 'touch done; wait' EXIT
          timeout 300 sh -c 'until [ -e loaded ]; do sleep 1; done'
          provision add -n tf-${{ matrix.tf }} tqdm
          provision sync -n tf-${{ matrix.tf }} --locked --reinstall
          provision run -n tf-${{ matrix.tf }} python -c "import tensorflow, tqdm"
          provision delete -n tf-${{ matrix.tf }}
      - run: provision delete -n other
      - run: provision cache clean

  # What the stand-in for wsl.exe can't show. The runner has WSL2, but no GPU.
  wsl:
    runs-on: windows-latest
    timeout-minutes: 45
    defaults:
      run:
        shell: pwsh
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install --require-hashes --requirement requirements-dev.txt
      - run: python -m pip install --no-deps --no-build-isolation .
      - run: wsl --update
      - run: python -m tools.real_wsl
