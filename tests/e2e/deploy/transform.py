"""Applies both transforms to template.yaml with AWS's own code. Runs in SAM CLI's environment.

Reads a JSON list of parameter overrides, and prints the resources that each would deploy.
"""

import json
import sys
from pathlib import Path

from samcli.lib.cfn_language_extensions.sam_integration import expand_language_extensions
from samcli.yamlhelper import yaml_parse
from samtranslator.parser.parser import Parser
from samtranslator.translator.translator import Translator

STACK = {
    "AWS::AccountId": "111122223333",
    "AWS::Partition": "aws",
    "AWS::Region": "us-east-1",
    "AWS::StackName": "shop",
}


def transform_template(overrides):
    template = yaml_parse(Path("template.yaml").read_text())
    values = {name: spec["Default"] for name, spec in template["Parameters"].items()} | overrides
    # What `sam package` does. Overrides can name the uploaded code and layers too.
    for name, resource in template["Resources"].items():
        if resource["Type"].startswith("AWS::Serverless::"):
            key = "ContentUri" if "ContentUri" in resource["Properties"] else "CodeUri"
            resource["Properties"][key] = f"s3://bucket/{values.pop(name, name)}"
    del template["Globals"]["Function"]["CodeUri"]
    expanded = expand_language_extensions(template, values | STACK, enabled=True).expanded_template
    return Translator({}, Parser()).translate(json.loads(json.dumps(expanded)), values)["Resources"]


print(json.dumps([transform_template(overrides) for overrides in json.load(sys.stdin)]))
