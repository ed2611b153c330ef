name: test

on: [push, pull_request]

permissions:
  contents: read

env:
  COPT: -Werror

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        major: [15, 16, 17, 18]
        runner: [ubuntu-24.04]
        include:
          - {major: 18, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    env:
      MAJOR: ${{ matrix.major }}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - name: Install PostgreSQL
        run: |
          sudo apt-get update
          sudo apt-get install -y postgresql-common
          sudo /usr/share/postgresql-common/pgdg/apt.postgresql.org.sh -y
          sudo apt-get install -y postgresql{,-server-dev}-{15,"$MAJOR"}
      - name: Let Chromium make its sandbox, which Ubuntu's AppArmor forbids
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Test, and upgrade from 15
        run: >
          make test TESTS='regress isolation tap'
          PG_CONFIG="/usr/lib/postgresql/$MAJOR/bin/pg_config" OLD_PG_CONFIG=/usr/lib/postgresql/15/bin/pg_config
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: logs-${{ matrix.major }}-${{ matrix.runner }}
          path: |
            build/*/server.log
            build/*/tap
            build/**/regression.diffs

  # Debian 12 has the clang-format of the layout, and the source of the sanitized server.
  debian:
    strategy:
      fail-fast: false
      matrix:
        target: [lint, test-install, test-deep PARTS=sanitize]
    runs-on: ubuntu-24.04
    container: debian:12
    timeout-minutes: 180
    steps:
      - name: Install the tools
        run: |
          sed -i 's/^Types: deb$/Types: deb deb-src/' /etc/apt/sources.list.d/debian.sources
          apt-get update
          apt-get install -y git make
          git config --global --add safe.directory '*'
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - run: make ${{ matrix.target }}

  docker:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - run: docker build -t sfopt .
      - name: Run the main job
        run: |
          docker run -d --name server --network none -e POSTGRES_HOST_AUTH_METHOD=trust sfopt
          # The server that initializes the data directory does not listen on TCP.
          timeout 120 sh -c 'until docker exec server pg_isready -h 127.0.0.1; do sleep 1; done'
          docker exec -i server psql -X -U postgres <test/main_job.sql
