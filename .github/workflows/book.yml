name: Book

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: book-${{ github.ref }}
  cancel-in-progress: true

jobs:
  build:
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pages: read
    outputs:
      has-pages: ${{ steps.pages.outcome == 'success' }}
    env:
      BOOK_REPOSITORY: ${{ github.server_url }}/${{ github.repository }}
      BOOK_COMMIT: ${{ github.sha }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
          cache: pip
      - uses: actions/setup-node@v7
        with:
          node-version-file: .node-version
      - name: Get the site's URL, if the repository has Pages enabled
        if: github.event_name == 'push'
        id: pages
        continue-on-error: true
        uses: actions/configure-pages@v6
      - name: Install XeLaTeX
        run: |
          sudo apt-get update
          sudo apt-get install --no-install-recommends -y texlive-xetex texlive-fonts-recommended \
            latexmk xindy fonts-freefont-otf fonts-dejavu-core
      - run: make site browser paste
        env:
          BOOK_URL: ${{ steps.pages.outputs.base_url }}
      - name: Check that the tests left the PDF in the site
        run: test -f _build/html/learning-by-computing.pdf
      - uses: actions/upload-pages-artifact@v5
        with:
          path: _build/html
      - uses: actions/upload-artifact@v7
        with:
          name: notebooks
          path: _build/html/_notebooks

  deploy:
    if: needs.build.outputs.has-pages == 'true'
    needs: build
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v5

  notebooks:
    name: Replace the notebooks branch, from which Colab opens the lessons
    if: github.event_name == 'push'
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v7
      - run: git switch --orphan notebooks
      - uses: actions/download-artifact@v8
        with:
          name: notebooks
      - run: |
          git add .
          git -c user.name="the compmathai authors" -c user.email= commit -m "Notebooks of $GITHUB_SHA"
          git push --force origin notebooks
