Transform: AWS::Serverless-2016-10-31
Description: The usual stack, only to be built and measured.

Resources:
  Usual:
    Type: AWS::Serverless::Function
    Properties:
      Runtime: python3.14
      CodeUri: .
      Handler: app.app
