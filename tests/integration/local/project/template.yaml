Transform: AWS::Serverless-2016-10-31
Parameters:
  Greeting: {Type: String, Default: hello}
Globals:
  Function:
    Runtime: python3.14
    CodeUri: code/
    Timeout: 60
    Environment:
      Variables:
        RILLET_TABLE: !Ref Table
Resources:
  AgentFunction:
    Type: AWS::Serverless::Function
    Properties:
      Handler: web.app
      AutoPublishAlias: live
      FunctionUrlConfig: {AuthType: NONE, InvokeMode: RESPONSE_STREAM}
      Events:
        Sweep:
          Type: Schedule
          Properties: {Schedule: rate(1 hour), Input: '{"swept": true}'}
      Environment:
        Variables:
          AWS_LAMBDA_EXEC_WRAPPER: /opt/python/rillet/runtime/bootstrap
          GREETING: !Ref Greeting
          PRIVATE_URL: !GetAtt PrivateFunctionUrl.FunctionUrl
          RILLET_JWT_ISSUER: https://issuer.example
          RILLET_MODEL_KEY_SECRET: !Ref Key
          RILLET_DATA_KEY_SECRET: !Ref Key
          SENDER: shop@example.com
  ToolFunction:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-work
      Handler: handlers.handler
      Layers: [!Ref ToolLayer]
  ShortTimeoutFunction:
    Type: AWS::Serverless::Function
    Properties: {Handler: handlers.handler, Timeout: 1}
  PrivateFunction:
    Type: AWS::Serverless::Function
    Properties:
      Handler: handlers.page
      FunctionUrlConfig: {AuthType: AWS_IAM}
  NodeFunction:
    Type: AWS::Serverless::Function
    Properties: {Handler: index.handler, Runtime: nodejs22.x}
  ToolLayer:
    Type: AWS::Serverless::LayerVersion
  Key:
    Type: AWS::SecretsManager::Secret
    Properties:
      GenerateSecretString: {PasswordLength: 64}
  Table:
    Type: AWS::DynamoDB::Table
    Properties:
      AttributeDefinitions: [{AttributeName: PK, AttributeType: S}]
      KeySchema: [{AttributeName: PK, KeyType: HASH}]
